package late

import (
	"testing"
	"time"
)

func TestLog(t *testing.T) {
	go func() {
		t.Log("done") // late
	}()
	time.Sleep(100 * time.Millisecond)
}
