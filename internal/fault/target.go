package fault

import (
	"net/http"
	"time"
)

const (
	// holdLimit is the longest that a rival is held: a pause that a busy CI machine
	// can produce. The test's write waits longer, for a controller that requeues
	// every few seconds, and so may write at any moment.
	holdLimit      = 2500 * time.Millisecond
	writeHoldLimit = 4 * time.Second
	// A test that keeps polling is waiting for the held rival, which is then let go.
	pollsOfAWaiter = 3
	shortestHold   = 300 * time.Millisecond
	// rivalBudget bounds all holds of rivals for one target.
	rivalBudget = 10 * time.Second
	holdTick    = 20 * time.Millisecond
)

// target is a Target and how far it has got. The probe's mutex guards it.
type target struct {
	Target
	tried   int
	done    bool
	armed   bool
	release chan struct{} // closed when the target's write has come
	spent   time.Duration
	polls   map[string]int // the test's reads, by path, since a rival was last held
}

// meet numbers a test's write, and returns the target that it is, if any. A
// rival's write is held here.
func (p *probe) meet(x *exchange, r *Record, allowed bool) *target {
	if allowed && x.Modifies() && (x.Caller != ByTest || r.Detached) && p.targets[r.Path()] == nil {
		p.holdRival(x)
	}
	if x.Caller != ByTest {
		return nil
	}
	path := r.Path()
	p.mu.Lock()
	defer p.mu.Unlock()
	if x.Reads() {
		for _, t := range p.targets {
			if t.polls != nil {
				t.polls[path]++
			}
		}
		return nil
	}
	key := attemptKey{path, x.Request, r.Goroutine}
	n, retry := p.attempts[key]
	if r.N = n; retry {
		return nil
	}
	r.N, p.attempts[key] = p.counts[path], p.counts[path]
	p.counts[path]++
	for _, t := range p.targets {
		t.armed = t.armed || t.tried == 0 && t.After != nil && *t.After == Occurrence{path, r.N}
	}
	t := p.targets[path]
	if t == nil || t.done || r.N < t.N || r.Lock == "" || t.tried >= max(t.Tries, 1) {
		return nil
	}
	close(t.release)
	t.tried, t.armed, t.release = t.tried+1, false, make(chan struct{})
	return t
}

func (p *probe) holdRival(x *exchange) {
	p.mu.Lock()
	var t *target
	var release chan struct{}
	for _, candidate := range p.targets {
		if candidate.armed && candidate.Resource == x.Qualified() && (candidate.Name == "" || candidate.Name == x.Name) {
			t, release, candidate.polls = candidate, candidate.release, map[string]int{}
		}
	}
	p.mu.Unlock()
	for start := time.Now(); t != nil && time.Since(start) < holdLimit; {
		select {
		case <-release:
			return
		case <-x.http.Context().Done():
			return
		case <-time.After(holdTick):
		}
		p.mu.Lock()
		t.spent += holdTick
		enough := t.spent > rivalBudget
		for _, polls := range t.polls {
			enough = enough || polls >= pollsOfAWaiter && time.Since(start) >= shortestHold
		}
		p.mu.Unlock()
		if enough {
			return
		}
	}
}

// disturb prepares the conflict for a target's write.
func (p *probe) disturb(t *target, x *exchange) error {
	if t.Mode == Force {
		if moved, err := compete(x); !moved {
			return err
		}
		return nil
	}
	// The server is asked, since the rival may be outside this process.
	r, cancel := newRival(x, "")
	defer cancel()
	for start := time.Now(); time.Since(start) < writeHoldLimit && x.http.Context().Err() == nil; time.Sleep(holdTick) {
		if meta, err := r.read(); err == nil && meta.ResourceVersion != x.content().lock {
			return nil
		}
	}
	// This write will land, and may wake the rival in time for the next occurrence.
	p.mu.Lock()
	defer p.mu.Unlock()
	t.armed = t.After != nil && t.tried < t.Tries
	return nil
}

// settle ends an occurrence when its write lands, and a target when it has met
// its conflict.
func (p *probe) settle(x *exchange, r *Record) {
	if r.Caller != ByTest || r.Reads() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.Succeeded() {
		delete(p.attempts, attemptKey{r.Path(), x.Request, r.Goroutine})
	}
	if r.Fault != "" && r.Code == http.StatusConflict {
		p.targets[r.Path()].done = true
	}
}
