package hung

import (
	"testing"
	"time"
)

func TestSignal(*testing.T) {
	signal, done := make(chan struct{}), make(chan struct{})
	go func() {
		<-signal
		close(done)
	}()
	time.Sleep(100 * time.Millisecond)
	select {
	case signal <- struct{}{}:
	default:
	}
	<-done // hangs
}
