//! Finds an address among millions, with fewer cache misses than a plain binary search.

#[derive(Default)]
pub struct Sorted {
    pub addresses: Vec<u64>,
    /// Where each equal slice of the address range starts in `addresses`.
    buckets: Vec<u32>,
    shift: u32,
}

impl Sorted {
    pub fn new(addresses: Vec<u64>) -> Sorted {
        let (Some(&first), Some(&last)) = (addresses.first(), addresses.last()) else {
            return Sorted::default();
        };
        let shift =
            ((last - first) / addresses.len() as u64).checked_ilog2().map_or(0, |bits| bits + 1);
        let mut buckets = Vec::new();
        for (index, address) in addresses.iter().enumerate() {
            buckets.resize(((address - first) >> shift) as usize + 1, index as u32);
        }
        buckets.push(addresses.len() as u32);
        Sorted { addresses, buckets, shift }
    }

    /// The position of the last address that is not above `address`.
    pub fn floor(&self, address: u64) -> Option<usize> {
        let bucket = address.checked_sub(*self.addresses.first()?)? >> self.shift;
        let Some(&[from, to, ..]) = self.buckets.get(bucket as usize..) else {
            return Some(self.addresses.len() - 1);
        };
        Some(
            from as usize
                + self.addresses[from as usize..to as usize]
                    .partition_point(|&other| other <= address)
                - 1,
        )
    }

    pub fn find(&self, address: u64) -> Option<usize> {
        self.floor(address).filter(|&index| self.addresses[index] == address)
    }
}

#[test]
fn it_agrees_with_a_binary_search() {
    let mut random = fastrand::Rng::with_seed(5);
    for length in 0..200 {
        let limit = 1 << random.u32(1..40);
        let addresses = Vec::from_iter(std::collections::BTreeSet::from_iter(
            (0..length).map(|_| random.u64(..limit)),
        ));
        let sorted = Sorted::new(addresses.clone());
        for address in (0..50).map(|_| random.u64(..limit * 2)).chain(addresses.clone()) {
            assert_eq!(
                sorted.floor(address),
                addresses.partition_point(|&other| other <= address).checked_sub(1)
            );
        }
    }
}
