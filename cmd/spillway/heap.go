package main

// heapFloor returns memory that is never touched, and so never resident. While
// it is live the collector waits for as much garbage. Without it, the many
// short simulations of plan and sweep spend a third of their time collecting.
// A load run makes little garbage, and keeps its small heap.
func heapFloor(args []string) []byte {
	if len(args) > 0 && args[0] == "run" {
		return nil
	}
	return make([]byte, 32<<20)
}
