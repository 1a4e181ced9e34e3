package pool

import (
	"slices"
	"sync"
	"testing"
	"time"
)

// weigh returns the parcels in the order in which their scales have settled.
func weigh(parcels ...int) (weighed []int) {
	var mu sync.Mutex
	var scales sync.WaitGroup
	for _, parcel := range parcels {
		scales.Go(func() {
			time.Sleep(time.Duration(parcel) * 100 * time.Millisecond)
			mu.Lock()
			weighed = append(weighed, parcel)
			mu.Unlock()
		})
	}
	scales.Wait()
	return weighed
}

func TestWeigh(t *testing.T) {
	if !slices.Equal(weigh(1, 2), []int{1, 2}) {
		t.Error("another order") // fails
	}
}
