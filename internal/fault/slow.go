package fault

import (
	"slices"
	"sync"
	"time"
)

// The kinds of Delay.
const (
	// LagWatch delivers watch events late.
	LagWatch = "watch-lag"
	// SlowController holds writes that aren't the test's on their way to the server.
	SlowController = "slow-controller"
	// SlowTest pauses a test after its write has landed, as if it lost the processor.
	SlowTest = "slow-test"
)

// Delay is a timing fault. Its pauses don't pile up; see allowance.
type Delay struct {
	Kind   string        `json:"kind"`
	Length time.Duration `json:"length"`
	Scopes []Scope       `json:"scopes"`
	// Spared lists the tests, as in Record.During, that run with no delay.
	Spared []string `json:"spared,omitempty"`
}

// Scope is a resource's watches or, for the slow kinds, one call path's writes of it.
type Scope struct {
	Resource string `json:"resource"`
	Path     string `json:"path,omitempty"`
}

// Scope returns the scope that r is in.
func (r *Record) Scope() Scope {
	if r.Verb == Watch {
		return Scope{Resource: r.Qualified()}
	}
	return Scope{r.Qualified(), r.Path()}
}

// Suffers reports whether a Delay of that kind can apply to r.
func (r *Record) Suffers(kind string) bool {
	if r.Resource == "" || r.vital() {
		return false
	}
	if kind == LagWatch {
		return r.Verb == Watch
	}
	return !r.Reads() && (r.Caller == ByTest) == (kind == SlowTest)
}

// PausesInARow is how often SlowTest pauses one test within Recovery.
const PausesInARow = 3

// Recovery is how long it takes for a test that has had its share of the delay to get more.
func (d Delay) Recovery() time.Duration { return max(10*d.Length, 3*time.Second) }

// slowness carries out a Delay.
type slowness struct {
	Delay
	probe     *probe
	allowance *allowance

	mu     sync.Mutex
	paused map[actor][]pause
}

type pause struct {
	scope Scope
	at    time.Time
}

func newSlowness(p *probe, d Delay) *slowness {
	return &slowness{Delay: d, probe: p, allowance: newAllowance(d, p.tests.current), paused: map[actor][]pause{}}
}

func (s *slowness) covers(kind string, r *Record) bool {
	return s != nil && s.Kind == kind && r.Suffers(kind) && slices.Contains(s.Scopes, r.Scope()) && !slices.Contains(s.Spared, r.During)
}

// note is written when a delay begins, since the test may fail before it ends.
func (s *slowness) note(r *Record, start time.Time) {
	s.probe.write(&Record{Start: start, End: start.Add(s.Length), Request: r.Request, Frames: r.Frames, During: r.During, Fault: s.Kind})
}

// before is called for each request, before it is sent.
func (s *slowness) before(x *exchange, r *Record) {
	if s != nil && r.Caller == ByTest {
		s.allowance.saw(r)
	}
	if s.covers(SlowController, r) && s.allowance.left() {
		x.resolveName()
		r.Name = x.Name
		s.note(r, r.Start)
		s.allowance.hold(r.Start.Add(s.Length), true, x.http.Context().Done())
	}
}

// after is called when a request has succeeded.
func (s *slowness) after(x *exchange, r *Record) {
	if !s.covers(SlowTest, r) || !s.mayPause(r) {
		return
	}
	s.note(r, time.Now())
	select {
	case <-time.After(s.Length):
	case <-x.http.Context().Done():
	}
}

// mayPause keeps a test's own deadlines safe from a long row of writes.
func (s *slowness) mayPause(r *Record) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	who := actor{r.During, r.Goroutine}
	recent := slices.DeleteFunc(s.paused[who], func(p pause) bool { return time.Since(p.at) > s.Recovery() })
	ok := len(recent) < PausesInARow && !slices.ContainsFunc(recent, func(p pause) bool { return p.scope == r.Scope() })
	if ok {
		recent = append(recent, pause{r.Scope(), time.Now()})
	}
	s.paused[who] = recent
	return ok
}

// lag is called for each event of each watch.
func (s *slowness) lag(w *watch, arrived time.Time) {
	r := &Record{Request: w.x.Request, During: s.probe.tests.current()}
	if s.covers(LagWatch, r) && s.allowance.left() && w.startPump() {
		s.note(r, arrived)
		s.allowance.hold(arrived.Add(s.Length), false, w.ended)
	}
}
