// Package woven stalls goroutines. It is compiled into the suite.
package woven

import (
	"path"
	"slices"
	"sync"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/probe/points"
)

// Name is the fault's.
const Name = "slow-goroutine"

// Settings are those of one test.
type Settings struct {
	Stall time.Duration `json:"stall"`
	// Family is slow at all of its points or, if that is empty, the spots in Only are. Without Exact they are so at each
	// passage, which only screens and narrows.
	Family string       `json:"family,omitempty"`
	Only   []probe.Spot `json:"only,omitempty"`
	Exact  *Exact       `json:"exact,omitempty"`
	// Hasty lets the tests' end come during a stall. Otherwise the process waits, so that a late use of a t panics.
	Hasty bool `json:"hasty,omitempty"`
}

// Exact is a stall that a busy machine can produce: all of the Stall at one passage, or parts of it at several.
type Exact struct {
	// N counts the passages before that one. It is unused if Each is set.
	N    int           `json:"n,omitempty"`
	Each time.Duration `json:"each,omitempty"`
	// Together also holds the family's other goroutines that come to the spot during the stall.
	Together bool `json:"together,omitempty"`
	// Stop and Longer enforce an order beside the stall. Longer is a timer that is given more time.
	Stop   *Stop       `json:"stop,omitempty"`
	Longer *probe.Spot `json:"longer,omitempty"`
}

// Stop keeps a goroutine at one passage until the stall is over, and all has come to rest. In the stalled family it keeps
// each that comes there during the stall.
type Stop struct {
	Test string `json:"test"`
	probe.Spot
	N int `json:"n,omitempty"`
	// Sham waits for nothing.
	Sham bool `json:"sham,omitempty"`
}

// slowed is a test that has Settings. The part's mutex guards it.
type slowed struct {
	Settings
	test string
	// until is the end of the present stall, or of the last. In a screen, any of the family that comes to a slow spot before then waits too.
	until time.Time
	// asleep counts the goroutines that are stalled, and woke is when the last one went on.
	asleep int
	woke   time.Time
	// begun is closed at the first stall.
	begun chan struct{}
	// stalls counts them, and spent is their sum.
	stalls int
	spent  time.Duration

	// toFollow is how many more of the family's steps since the last stall are to be told of.
	toFollow int

	// turn lets the goroutines that a Stop keeps go on one by one.
	turn sync.Mutex

	stretch stretch
	witness witness
}

func (s *slowed) covers(g *points.Passage) bool {
	return s.Family == g.Family || slices.Contains(s.Only, g.Spot)
}

// family returns the one that is slow.
func (s *slowed) family() string {
	if len(s.Only) > 0 {
		return s.Only[0].Family
	}
	return s.Family
}

// A stall at one of the next few steps may do as well, and be nearer to what matters.
const mostFollowed = 12

func (s *slowed) stall(now time.Time, length time.Duration) {
	if s.stalls == 0 {
		close(s.begun)
	}
	s.until = now.Add(length)
	s.stalls++
	if s.Only != nil && s.Exact == nil {
		s.toFollow = mostFollowed
	}
	s.spent += length
}

type part struct {
	probe  *probe.Probe
	byTest map[string]*slowed
	exact  []*slowed

	mu sync.Mutex
	// moves counts all passages, and moved is when the last one came that wasn't a test's.
	moves int
	moved time.Time
	// overlapping has the tests that have called Parallel.
	overlapping map[string]bool
}

// New returns the fault's part.
func New(p *probe.Probe) points.Part {
	own := &part{probe: p, byTest: map[string]*slowed{}, overlapping: map[string]bool{}}
	for test, settings := range probe.SettingsByTest[Settings](p.Plan, Name) {
		s := &slowed{Settings: settings, test: test, begun: make(chan struct{})}
		own.byTest[test] = s
		if s.Exact != nil {
			own.exact = append(own.exact, s)
		}
	}
	if len(own.byTest) == 0 {
		return points.Part{}
	}
	concerns := func(test string) bool { return own.byTest[test] != nil || len(own.exact) > 0 }
	return points.Part{Concerns: concerns, Resumes: own.resumes, End: own.end, Step: own.step, Timeout: own.timeout}
}

func (p *part) step(g *points.Passage) {
	for _, s := range p.exact {
		p.stop(s, g)
	}
	s := p.byTest[g.Test]
	p.mu.Lock()
	p.moves++
	if g.Family != call.ByTest {
		p.moved = time.Now()
	}
	if s != nil && g.Family != s.family() {
		s.stretch.note(g, s.family())
	}
	if s != nil && s.toFollow > 0 && g.Family == s.family() && time.Now().After(s.until) && g.IsOwn() {
		s.toFollow--
		p.probe.Write(g.Record(probe.Followed, Name))
	}
	for _, other := range p.exact {
		p.observe(other, g)
	}
	p.mu.Unlock()
	switch {
	case s == nil || !s.covers(g):
	case s.Exact != nil:
		p.stallExactly(s, g)
	default:
		p.lag(s, g)
	}
}

// Of the first few goroutines that sit out one stall, each wakes headStart sooner than the one that came before it. That
// reverses their order, which shows a race among them.
const headStart, mostAhead = 2 * time.Millisecond, 4

// sitOut gives up the mutex, and returns when a test's present stall is over.
func (p *part) sitOut(s *slowed, g *points.Passage) {
	r := g.Record(probe.Acted, Name)
	r.End = s.until
	wakes := s.until.Add(-headStart * time.Duration(min(s.asleep, mostAhead)))
	s.asleep++
	p.mu.Unlock()
	p.probe.Write(r)
	time.Sleep(time.Until(wakes))
	p.mu.Lock()
	defer p.mu.Unlock()
	s.asleep--
	s.woke = time.Now()
}

// longestLead is how long parallel tests wait for a sibling to come to its stall.
const longestLead = time.Second

// resumes lets a test go first if it has certain spots to stall at. Which of several parallel tests does is chance.
func (p *part) resumes(test string) {
	p.mu.Lock()
	p.overlapping[test] = true
	p.mu.Unlock()
	leads := func(s *slowed) bool { return s != nil && s.Only != nil }
	for _, s := range p.byTest {
		if leads(s) && !leads(p.byTest[test]) && path.Dir(s.test) == path.Dir(test) {
			select {
			case <-s.begun:
			case <-time.After(longestLead):
			}
		}
	}
}

// afterAStall is how long a goroutine gets to do what it was kept from.
const afterAStall = 30 * time.Millisecond

func (p *part) end() {
	time.Sleep(time.Millisecond) // A goroutine may be on its way to its first point.
	for _, s := range p.byTest {
		p.mu.Lock()
		until := s.until
		p.mu.Unlock()
		if !s.Hasty {
			time.Sleep(time.Until(until.Add(afterAStall)))
		}
	}
}
