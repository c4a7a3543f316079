// Spins in main.main;main.relay;main.grind. Go writes its unwind tables only to .debug_frame.
package main

var sum int

//go:noinline
func grind() {
	for turn := 0; turn < 5000000; turn++ {
		sum += turn
	}
}

//go:noinline
func relay() {
	for round := 0; round < 200; round++ {
		grind()
	}
}

func main() {
	relay()
}
