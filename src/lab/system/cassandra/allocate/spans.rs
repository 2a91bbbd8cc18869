//! The spans of a ring's tokens, and how an inserted token changes them.
//!
//! A token's span starts at the nearest preceding token of its own group, or at the one that
//! completes `replica_count` other groups. A group is a rack or a node, and holds at most one
//! replica of a key.

use super::ring::{Token, TokenArc};

/// An entry of a circular doubly linked list. The initial tokens keep their indices.
struct TokenLink {
    token: Token,
    group: usize,
    previous: usize,
    next: usize,
    span: f64,
}

/// The span of the token at `link`, before and after an insertion.
#[derive(Clone, Copy)]
pub(super) struct SpanUpdate {
    link: usize,
    pub node: usize,
    pub old_span: f64,
    pub span: f64,
}

#[derive(Clone, Copy)]
struct GroupToken {
    group: usize,
    value: i64,
}

/// The last token of each of the `replica_count` groups before a position, nearest first.
struct PrecedingGroups(Vec<GroupToken>);

impl PrecedingGroups {
    /// Moves the position past `token`. Returns its span, and the index of the entry that it
    /// displaces, at which that span starts.
    #[inline]
    fn advance(&mut self, token: GroupToken) -> (f64, usize) {
        let (mut displaced_token, mut displaced_index) = (token, 0);
        for (index, entry) in self.0.iter_mut().enumerate() {
            std::mem::swap(entry, &mut displaced_token);
            displaced_index = index;
            if displaced_token.group == token.group {
                break;
            }
        }
        (TokenArc { start: displaced_token.value, end: token.value }.length(), displaced_index)
    }
}

pub(super) struct SpanRing<'a> {
    links: Vec<TokenLink>,
    /// The group of each node.
    groups: &'a [usize],
    replica_count: usize,
    preceding_groups: PrecedingGroups,
    updates: Vec<SpanUpdate>,
    /// The length of the longest traversal so far in either direction, in links.
    max_traversal_len: usize,
}

impl<'a> SpanRing<'a> {
    /// Creates a ring of the sorted `tokens`, which must span at least `replica_count` groups.
    pub fn new(tokens: &[Token], groups: &'a [usize], replica_count: usize) -> Self {
        let build_link = |(index, &token): (usize, &Token)| TokenLink {
            token,
            group: groups[token.node],
            previous: index.checked_sub(1).unwrap_or(tokens.len() - 1),
            next: if index + 1 == tokens.len() { 0 } else { index + 1 },
            span: 0.0,
        };
        let mut ring = Self {
            links: tokens.iter().enumerate().map(build_link).collect(),
            groups,
            replica_count,
            preceding_groups: PrecedingGroups(Vec::new()),
            updates: Vec::new(),
            max_traversal_len: 0,
        };
        ring.find_preceding_groups(0);
        for link in &mut ring.links {
            let token = GroupToken { group: link.group, value: link.token.value };
            (link.span, _) = ring.preceding_groups.advance(token);
        }
        ring
    }

    pub fn iter_spans(&self) -> impl Iterator<Item = f64> {
        self.links.iter().map(|link| link.span)
    }

    /// Returns a distance in links beyond which no insertion so far has changed any earlier result
    /// of `compute_updates`.
    pub fn max_interaction_distance(&self) -> usize {
        2 * self.max_traversal_len
    }

    /// Sets `preceding_groups` for the position just before `link`.
    fn find_preceding_groups(&mut self, mut link: usize) {
        let entries = &mut self.preceding_groups.0;
        entries.clear();
        let mut traversal_len = 0;
        while entries.len() < self.replica_count {
            link = self.links[link].previous;
            let TokenLink { token, group, .. } = self.links[link];
            if entries.iter().all(|entry| entry.group != group) {
                entries.push(GroupToken { group, value: token.value });
            }
            traversal_len += 1;
        }
        self.max_traversal_len = self.max_traversal_len.max(traversal_len);
    }

    /// Returns the `replica_count + 1` spans that inserting `token` before `next_link` would set:
    /// its own, from `initial_span`, and that of the first token of each following group.
    pub fn compute_updates(
        &mut self,
        next_link: usize,
        token: Token,
        initial_span: f64,
    ) -> &[SpanUpdate] {
        self.find_preceding_groups(next_link);
        let Token { value, node } = token;
        let (span, _) =
            self.preceding_groups.advance(GroupToken { group: self.groups[node], value });
        self.updates.clear();
        self.updates.push(SpanUpdate {
            link: self.links.len(),
            node,
            old_span: initial_span,
            span,
        });
        let (mut link, mut traversal_len) = (next_link, 0);
        while self.updates.len() <= self.replica_count {
            let TokenLink { token, group, next, span: old_span, .. } = self.links[link];
            let (span, displaced_index) =
                self.preceding_groups.advance(GroupToken { group, value: token.value });
            // The groups that this loop has passed are the first entries of `preceding_groups`.
            let passed_group_count = self.updates.len() - 1;
            if displaced_index >= passed_group_count {
                self.updates.push(SpanUpdate { link, node: token.node, old_span, span });
            }
            link = next;
            traversal_len += 1;
        }
        self.max_traversal_len = self.max_traversal_len.max(traversal_len);
        &self.updates
    }

    /// Applies and returns the result of `compute_updates`.
    pub fn insert_token(
        &mut self,
        next_link: usize,
        token: Token,
        initial_span: f64,
    ) -> &[SpanUpdate] {
        self.compute_updates(next_link, token, initial_span);
        let (new_link, group) = (self.links.len(), self.groups[token.node]);
        let previous = std::mem::replace(&mut self.links[next_link].previous, new_link);
        self.links[previous].next = new_link;
        self.links.push(TokenLink { token, group, previous, next: next_link, span: initial_span });
        for update in &self.updates {
            self.links[update.link].span = update.span;
        }
        &self.updates
    }
}
