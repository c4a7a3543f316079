// The chain in Go, which always keeps frame pointers.
package main

import "syscall"

const nSpins = 500000

var zeros [256 << 10]byte
var count int

//go:noinline
func spin() {
	for count = 0; count < nSpins; count++ {
	}
}

//go:noinline
func middle(zero int) {
	syscall.Read(zero, zeros[:])
	spin()
}

//go:noinline
func outer(zero int) {
	middle(zero)
}

func main() {
	zero, err := syscall.Open("/dev/zero", syscall.O_RDONLY, 0)
	if err != nil {
		panic(err)
	}
	for {
		outer(zero)
	}
}
