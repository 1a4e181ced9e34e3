package shared

import (
	"sync/atomic"
	"testing"
	"time"
)

var currency atomic.Value

func TestCurrency(t *testing.T) {
	for name, after := range map[string]time.Duration{"euro": 0, "yen": 100 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // change
			time.Sleep(after)
			currency.Store(name)
			if currency.Load() != name {
				t.Error("another currency") // fails
			}
		})
	}
}
