package hunt

import (
	"time"

	"github.com/flakekit/flakekit/internal/pace"
)

// Progress is the state of a hunt whose controls are over.
type Progress struct {
	Done, Running, Waiting int // trials; more may follow from these
	Elapsed, Budget        time.Duration
}

// showProgress calls Config.Trials several times a second, until stop has returned.
func (h *hunter) showProgress(b *budget) (stop func()) {
	done, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for h.config.Trials != nil {
			select {
			case <-done:
				return
			case <-time.After(pace.Tick):
			}
			begun := int(h.trials.Load())
			running, waiting := h.pool.Size()
			h.config.Trials(Progress{max(0, begun-running), running, waiting, time.Since(b.began), b.length})
		}
	}()
	return func() {
		close(done)
		<-ended
	}
}
