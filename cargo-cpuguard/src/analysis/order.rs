//! Puts a function's blocks in an order in which each loop is in one piece, and only loops go backwards.

pub struct Order {
    pub blocks: Vec<usize>,
    /// For each block, its place in `blocks`.
    pub ranks: Vec<usize>,
    /// For the first block of a loop, the rank of its last. For others, their own.
    pub ends: Vec<usize>,
}

impl Order {
    /// What no way from the first block leads to comes before that block.
    pub fn new<'a>(
        count: usize,
        successors: impl Fn(usize) -> &'a [usize],
        predecessors: impl Fn(usize) -> &'a [usize],
    ) -> Order {
        let postorder = postorder(count, successors);
        let mut places = vec![0; count];
        postorder.iter().enumerate().for_each(|(place, &block)| places[block] = place);

        // From the inner loops outwards, each block gets the head of its loop.
        let (mut heads, mut outermost) = (vec![None; count], Vec::from_iter(0..count));
        for &head in &postorder {
            let is_after = |&&block: &&usize| places[block] < places[head];
            let mut pending = Vec::from_iter(predecessors(head).iter().filter(is_after).copied());
            while let Some(mut block) = pending.pop() {
                while outermost[block] != block {
                    outermost[block] = outermost[outermost[block]];
                    block = outermost[block];
                }
                if block != head {
                    (heads[block], outermost[block]) = (Some(head), head);
                    pending.extend(predecessors(block).iter().filter(is_after));
                }
            }
        }

        let mut sizes = vec![1; count];
        for &block in &postorder {
            heads[block].into_iter().for_each(|head| sizes[head] += sizes[block]);
        }
        let mut order =
            Order { blocks: vec![0; count], ranks: vec![0; count], ends: vec![0; count] };
        let mut taken = 0;
        for &block in postorder.iter().rev() {
            // A loop's end grows as its blocks are placed.
            let rank = heads[block].map_or(taken, |head| order.ends[head] + 1);
            match heads[block] {
                Some(head) => order.ends[head] += sizes[block],
                None => taken += sizes[block],
            }
            (order.blocks[rank], order.ranks[block], order.ends[block]) = (block, rank, rank);
        }
        order
    }
}

fn postorder<'a>(count: usize, successors: impl Fn(usize) -> &'a [usize]) -> Vec<usize> {
    let (mut is_seen, mut finished) = (vec![false; count], Vec::with_capacity(count));
    let mut pending = Vec::from_iter((0..count).rev().map(|root| (root, false)));
    while let Some((block, is_finished)) = pending.pop() {
        if is_finished {
            finished.push(block);
        } else if !std::mem::replace(&mut is_seen[block], true) {
            pending.push((block, true));
            pending.extend(successors(block).iter().map(|&next| (next, false)));
        }
    }
    finished
}

#[test]
fn each_way_back_stays_within_its_loop() {
    let mut random = fastrand::Rng::with_seed(6);
    for count in (1..40).cycle().take(2000) {
        // Properly nested loops over a chain, and ways out of them to the last block.
        let (mut successors, mut heads) = (vec![Vec::new(); count], Vec::new());
        for (block, next) in successors[..count - 1].iter_mut().enumerate() {
            heads.extend(random.bool().then_some(block));
            next.extend([block + 1].into_iter().chain(random.bool().then_some(count - 1)));
            next.extend(random.bool().then(|| heads.pop()).flatten());
            random.shuffle(next);
        }
        let predecessors = Vec::from_iter(
            (0..count)
                .map(|to| Vec::from_iter((0..count).filter(|&it| successors[it].contains(&to)))),
        );
        let Order { blocks, ranks, ends } =
            Order::new(count, |it| &successors[it], |it| &predecessors[it]);
        for (from, to) in
            (0..count).flat_map(|from| successors[from].iter().map(move |&to| (from, to)))
        {
            assert_eq!(blocks[ranks[from]], from);
            assert!(if to > from {
                ranks[to] > ranks[from]
            } else {
                (ranks[to]..=ends[to]).contains(&ranks[from])
            });
        }
    }
}
