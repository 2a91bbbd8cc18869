//! Maps four keys to three servers, and shows which keys a fourth server remaps.

use ringlab::HashRing;

fn main() -> ringlab::Result<()> {
    // The hasher can be any function from bytes to an integer. 100 is the virtual node count.
    let murmur3 = |bytes: &[u8]| murmur3::murmur3_32_of_slice(bytes, 0).into();
    let mut ring = HashRing::with_hasher(100, murmur3);
    ring.extend(["192.168.0.1", "192.168.0.2", "192.168.0.3"])?;

    let keys = ["semlinker", "kakuqo", "Lolo", "fer"];
    let old_servers: Vec<&str> = ring.get_batch(&keys).into_iter().copied().collect();
    ring.add("192.168.0.4")?;

    println!("{:<10} {:<12} with a fourth server", "key", "server");
    for ((key, old_server), new_server) in keys.iter().zip(old_servers).zip(ring.get_batch(&keys)) {
        let outcome = if old_server == *new_server {
            "stays".into()
        } else {
            format!("moves to {new_server}")
        };
        println!("{key:<10} {old_server:<12} {outcome}");
    }
    Ok(())
}
