// Package woven puts a second's boundary between two readings of the clock. It is compiled into the suite.
package woven

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/probe/points"
)

// Name is the fault's.
const Name = "clock"

// Settings are those of one test. With neither an Edge nor a Start, its readings are moved: each is a second on from the last.
// That is quick, but other code goes on seeing the real time, so it only screens.
type Settings struct {
	// Only, if set, lists the readings to act at.
	Only  []probe.Spot `json:"only,omitempty"`
	Edge  *Edge        `json:"edge,omitempty"`
	Start *Start       `json:"start,omitempty"`
}

// Edge has one reading wait for a moment of the real second.
type Edge struct {
	// N counts the earlier readings at its spot. After has it wait once it has been taken.
	N     int  `json:"n,omitempty"`
	After bool `json:"after,omitempty"`
	// Phase is that moment, and is 0 for the boundary. If it is more than Stall away, the reading doesn't wait.
	Phase time.Duration `json:"phase,omitempty"`
	Stall time.Duration `json:"stall"`
}

// Start has a test begin at a moment of the real second, as it may by chance.
type Start struct {
	Phase time.Duration `json:"phase"`
}

// mostMoved bounds the seconds by which one test's readings get ahead.
const mostMoved = 20

type part struct {
	probe    *probe.Probe
	settings map[string]Settings

	mu    sync.Mutex
	began map[string]time.Time
	moved map[string]int
	// lastByOther says that the latest reading wasn't a test's own.
	lastByOther bool
}

// New returns the fault's part.
func New(p *probe.Probe) points.Part {
	own := &part{probe: p, settings: probe.SettingsByTest[Settings](p.Plan, Name), began: map[string]time.Time{}, moved: map[string]int{}}
	if len(own.settings) == 0 {
		return points.Part{}
	}
	// A subtest's reading is timed from the start of its outermost test, and goes on from the readings of that.
	return points.Part{Concerns: func(string) bool { return true }, Begins: own.begins, Read: own.read}
}

func untilPhase(phase time.Duration) time.Duration {
	return (phase - time.Duration(time.Now().Nanosecond()) + time.Second) % time.Second
}

func (p *part) begins(test string) {
	if start := p.settings[test].Start; start != nil {
		time.Sleep(untilPhase(start.Phase))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began[test] = time.Now()
}

func (p *part) read(g *points.Passage, now time.Time) time.Time {
	settings, ordered := p.settings[g.Test]
	listed := settings.Only == nil || slices.Contains(settings.Only, g.Spot)
	switch edge := settings.Edge; {
	case edge != nil && listed && g.N == edge.N:
		return p.await(g, now, *edge)
	case edge != nil || settings.Start != nil:
		return now
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	besideTheTest := g.Family == call.ByTest || !p.lastByOther
	p.lastByOther = g.Family != call.ByTest
	if ordered && listed && besideTheTest && p.moved[g.Test] < mostMoved {
		p.moved[g.Test]++
		p.tell(g)
	}
	ahead := p.moved[g.Test]
	for test, seconds := range p.moved {
		if strings.HasPrefix(g.Test, test+"/") {
			ahead += seconds
		}
	}
	return laterOnTheWall(now, time.Duration(ahead)*time.Second)
}

func (p *part) await(g *points.Passage, now time.Time, edge Edge) time.Time {
	wait := untilPhase(edge.Phase)
	if wait > edge.Stall {
		return now
	}
	p.mu.Lock()
	p.tell(g)
	p.mu.Unlock()
	time.Sleep(wait + time.Millisecond)
	if edge.After {
		return now
	}
	return now.Add(time.Since(now))
}

func (p *part) tell(g *points.Passage) {
	outermost, _, _ := strings.Cut(g.Test, "/")
	began, known := p.began[outermost]
	if !known { // It is a spec, with a slash in its text.
		began = p.began[g.Test]
	}
	r := g.Record(probe.Acted, Name)
	r.Since = r.Start.Sub(began)
	p.probe.Write(r)
}

// laterOnTheWall leaves a time's monotonic reading as it is, so that durations and deadlines stay true. The time package
// has no way to do so.
func laterOnTheWall(t time.Time, by time.Duration) time.Time {
	type layout struct {
		wall      uint64
		monotonic int64
		_         *time.Location
	}
	later := t.Add(by)
	if hasMonotonic := t != t.Round(0); hasMonotonic {
		(*layout)(unsafe.Pointer(&later)).monotonic = (*layout)(unsafe.Pointer(&t)).monotonic
	}
	return later
}
