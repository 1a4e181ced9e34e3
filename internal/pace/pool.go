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

// Pool lets goroutines take turns under a Governor, first come first served.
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
			})
		}
	}()
	return p
}

// Close stops the measuring.
func (p *Pool) Close() { close(p.stop) }

// change runs f under the lock, and then admits whoever may start.
func (p *Pool) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for f(); len(p.waiting) > 0 && len(p.running) < p.governor.Limit(); p.waiting = p.waiting[1:] {
		next := p.waiting[0]
		for _, other := range p.running {
			other.company.Store(true)
			next.company.Store(true)
		}
		p.running = append(p.running, next)
		close(next.granted)
	}
}

// Acquire waits for a turn.
func (p *Pool) Acquire(ctx context.Context) (*Slot, error) {
	s := &Slot{pool: p, granted: make(chan struct{})}
	p.change(func() { p.waiting = append(p.waiting, s) })
	select {
	case <-s.granted:
		return s, nil
	case <-ctx.Done():
		s.Release()
		return nil, ctx.Err()
	}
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
