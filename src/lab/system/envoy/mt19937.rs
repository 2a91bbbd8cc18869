//! The 32-bit Mersenne Twister (Matsumoto and Nishimura, 1998), as in C++'s `std::mt19937`.

const STATE_LEN: usize = 624;
const MIDDLE_OFFSET: usize = 397;

/// The state is seeded and twisted one word at a time, since most uses need only a few outputs.
pub(super) struct Mt19937 {
    state: [u32; STATE_LEN],
    seeded_len: usize,
    index: usize,
}

impl Mt19937 {
    pub fn new(seed: u32) -> Self {
        Self { state: [seed; STATE_LEN], seeded_len: 1, index: 0 }
    }

    pub fn next_u32(&mut self) -> u32 {
        let (state, index) = (&mut self.state, self.index);
        let required_len = (index + MIDDLE_OFFSET + 1).clamp(self.seeded_len, STATE_LEN);
        let mut word = state[self.seeded_len - 1];
        for (word_index, entry) in
            state[..required_len].iter_mut().enumerate().skip(self.seeded_len)
        {
            word =
                (word ^ (word >> 30)).wrapping_mul(1_812_433_253).wrapping_add(word_index as u32);
            *entry = word;
        }
        (self.seeded_len, self.index) = (required_len, (index + 1) % STATE_LEN);

        let joined = (state[index] & 0x8000_0000) | (state[self.index] & 0x7fff_ffff);
        let twisted = (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        state[index] = state[(index + MIDDLE_OFFSET) % STATE_LEN] ^ twisted;

        let mut output = state[index];
        output ^= output >> 11;
        output ^= (output << 7) & 0x9d2c_5680;
        output ^= (output << 15) & 0xefc6_0000;
        output ^ (output >> 18)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The C++ standard specifies this value in section `rand.predef`.
    #[test]
    fn output_10000_of_the_default_seed_matches_the_standard() {
        let mut generator = Mt19937::new(5489);
        assert_eq!((0..10_000).fold(0, |_, _| generator.next_u32()), 4_123_659_995);
    }
}
