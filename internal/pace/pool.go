package pace

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flakekit/flakekit/internal/machine"
	"github.com/flakekit/flakekit/internal/proc"
)

// Pool lets goroutines take turns under a Governor.
type Pool struct {
	stop chan struct{}

	mu               sync.Mutex
	governor         *Governor
	running, waiting []*Slot
}

// Slot is the right to one run.
type Slot struct {
	Gauge
	pool    *Pool
	granted chan struct{}
	company atomic.Bool
	rank    int
	ports   *atomic.Bool
}

// NewPool returns a pool for the whole machine. The arguments are as for New.
func NewPool(fixed int, servers bool) *Pool {
	meter := machine.NewMeter(0)
	p := &Pool{stop: make(chan struct{}), governor: New(meter.CPUs(), fixed, servers)}
	go func() {
		for tick := 0; ; tick++ {
			select {
			case <-p.stop:
				return
			case <-time.After(Tick):
			}
			p.change(func() {
				p.governor.Observe(meter.Read(), Memory(tick, len(p.running), func(i int) *Gauge { return &p.running[i].Gauge }))
				p.admit()
			})
		}
	}()
	return p
}

// Close stops the measuring.
func (p *Pool) Close() { close(p.stop) }

func (p *Pool) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// admit is called only on a tick, so that the follow-up of a run that has just ended
// is in the queue, and its rank counts.
func (p *Pool) admit() {
	fixedPorts := func(s *Slot) bool { return s.ports.Load() }
	for len(p.running) < p.governor.Limit() {
		taken := slices.ContainsFunc(p.running, fixedPorts)
		i := slices.IndexFunc(p.waiting, func(s *Slot) bool { return !taken || !fixedPorts(s) })
		if i < 0 {
			break
		}
		next := p.waiting[i]
		p.waiting = slices.Delete(p.waiting, i, i+1)
		for _, other := range p.running {
			other.company.Store(true)
			next.company.Store(true)
		}
		p.running = append(p.running, next)
		close(next.granted)
	}
}

// Acquire waits for a turn. The lowest rank goes first, and then the earliest. Of the
// runs whose fixedPorts is true, which it may become at any time, one starts at a time.
func (p *Pool) Acquire(ctx context.Context, rank int, fixedPorts *atomic.Bool) (*Slot, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	s := &Slot{pool: p, granted: make(chan struct{}), rank: rank, ports: fixedPorts}
	p.change(func() {
		p.waiting = append(p.waiting, s)
		slices.SortStableFunc(p.waiting, func(a, b *Slot) int { return a.rank - b.rank })
	})
	select {
	case <-s.granted:
		return s, nil
	case <-ctx.Done():
		s.Release()
		return nil, ctx.Err()
	}
}

// Size returns how many runs have their turn, and how many wait for one.
func (p *Pool) Size() (running, waiting int) {
	p.change(func() { running, waiting = len(p.running), len(p.waiting) })
	return running, waiting
}

// BackOff is the governor's.
func (p *Pool) BackOff() { p.change(func() { p.governor.BackOff(len(p.running)) }) }

// Release ends the turn.
func (s *Slot) Release() {
	p, self := s.pool, func(other *Slot) bool { return other == s }
	p.change(func() { p.running, p.waiting = slices.DeleteFunc(p.running, self), slices.DeleteFunc(p.waiting, self) })
}

// HadCompany reports whether another run has been under way beside this one.
func (s *Slot) HadCompany() bool { return s.company.Load() }

// Gauge measures one run's memory.
type Gauge struct {
	tree atomic.Pointer[proc.Tree]
	last uint64
}

// Measure names the run's processes. It may be called from any goroutine.
func (g *Gauge) Measure(tree *proc.Tree) { g.tree.Store(tree) }

// Memory returns the last known use of n runs, oldest first. Measuring reads the
// process table, so each tick measures only the oldest, which is the best guide
// to the peak, and one more.
func Memory(tick, n int, gauge func(int) *Gauge) []uint64 {
	memory := make([]uint64, n)
	for i := range memory {
		g := gauge(i)
		if tree := g.tree.Load(); tree != nil && (i == 0 || i == tick%n) {
			g.last = tree.Memory()
		}
		memory[i] = g.last
	}
	return memory
}
