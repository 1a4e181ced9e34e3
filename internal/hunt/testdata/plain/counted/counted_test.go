package counted

import "testing"

func TestAllocations(t *testing.T) {
	sum := 0
	allocations := testing.AllocsPerRun(1, func() {
		for _, price := range map[string]int{"tea": 1, "jam": 2} {
			sum += price
		}
	})
	if allocations > 0 {
		t.Error(allocations)
	}
}
