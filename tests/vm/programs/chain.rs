//! The chain in Rust. Each function has work left after its call, so that none is a tail call.
use std::fs::File;
use std::io::Read;

const N_SPINS: u32 = 500_000;
const READ_SIZE: usize = 256 << 10;

#[inline(never)]
fn spin() -> u32 {
    let mut count = 0;
    while count < N_SPINS {
        count = unsafe { std::ptr::read_volatile(&count) } + 1;
    }
    count
}

#[inline(never)]
fn middle(zero: &mut File, zeros: &mut [u8]) -> u32 {
    zero.read(zeros).unwrap() as u32 + spin()
}

#[inline(never)]
fn outer(zero: &mut File, zeros: &mut [u8]) -> u32 {
    middle(zero, zeros) + 1
}

fn main() {
    let mut zero = File::open("/dev/zero").unwrap();
    let mut zeros = vec![0; READ_SIZE];
    while outer(&mut zero, &mut zeros) > 0 {}
}
