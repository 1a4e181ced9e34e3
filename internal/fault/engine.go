// Package fault is the one fault engine: an http.RoundTripper for Kubernetes
// clients that applies rules to their requests.
//
// flakekit hunt compiles this package's source into other people's suites. So it
// keeps to Go 1.22, and imports only the standard library and what client-go's
// rest package depends on in every version from v0.23.
package fault

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxEvents bounds the record. Counts go on past it.
const maxEvents = 10000

// What came of a rule choosing a request.
const (
	Injected = "injected"
	// Immune means that the request can't suffer this fault, as in life.
	Immune = "immune"
	// Refused means that the server didn't allow the competing write.
	Refused = "refused"
)

// Event is one thing that the engine did, or could not do.
type Event struct {
	Time    time.Time
	Rule    *Active
	Request Request
	Outcome string
	Detail  string
}

// A Fault is what happens to the requests that a rule chooses.
type Fault interface {
	String() string
	traits() traits
	// apply handles x. next sends it on, through the later rules.
	apply(rule *Active, x *exchange, next sender) (*http.Response, error)
}

type sender func() (*http.Response, error)

type traits struct {
	verbs []string // those it can act on; nil for all
	// A lasting fault is a state of the world, with no count or chance to it.
	lasting bool
	// immune says why x can't suffer the fault, or "".
	immune func(x *exchange) string
	// open is called, when the rule is added, for each open watch that it matches.
	open    func(rule *Active, w *watch)
	invalid error
}

// Engine holds rules for any number of clients. Its zero value is ready.
type Engine struct {
	rules atomic.Pointer[[]*Active] // replaced whole, so that requests take no lock

	// Both are optional.
	observe   func(Event)
	intercept func(watch *exchange) *interceptor

	mu      sync.Mutex
	watches map[*watch]bool
	events  []Event
	closed  bool
	added   int
	pumps   sync.WaitGroup
}

// Wrap returns a transport that applies the engine's rules.
func (e *Engine) Wrap(base http.RoundTripper) http.RoundTripper { return &transport{e, base} }

type transport struct {
	engine *Engine
	base   http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the real transport, to close connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.base }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.engine.send(newExchange(req, t.base))
}

// send applies the rules that x hasn't met yet, also those added while it was held.
func (e *Engine) send(x *exchange) (*http.Response, error) {
	for _, rule := range e.active() {
		if x.meets(rule) && rule.matches(x) && rule.choose(x) {
			return rule.Fault.apply(rule, x, func() (*http.Response, error) { return e.send(x) })
		}
	}
	resp, err := x.base.RoundTrip(x.http)
	if err == nil && x.Verb == Watch && resp.StatusCode == http.StatusOK {
		e.follow(x, resp)
	}
	return resp, err
}

func (e *Engine) active() []*Active {
	if rules := e.rules.Load(); rules != nil {
		return *rules
	}
	return nil
}

// Add checks a rule and puts it in force, after those already there.
func (e *Engine) Add(rule Rule) (*Active, error) {
	if err := rule.check(); err != nil {
		return nil, err
	}
	a := &Active{Rule: rule, engine: e, traits: rule.Fault.traits(), added: time.Now(), removed: make(chan struct{}), gate: make(chan struct{})}
	e.mu.Lock()
	if e.closed {
		e.mu.Unlock()
		return nil, errors.New("the injector is closed")
	}
	e.added++
	a.number = e.added
	rules := append(slices.Clone(e.active()), a)
	e.rules.Store(&rules)
	open := e.openWatches()
	e.mu.Unlock()
	for _, w := range open {
		if a.traits.open != nil && a.matches(w.x) {
			a.traits.open(a, w)
		}
	}
	return a, nil
}

func (e *Engine) openWatches() []*watch {
	open := make([]*watch, 0, len(e.watches))
	for w := range e.watches {
		open = append(open, w)
	}
	return open
}

// Remove ends a rule, and lets go of whatever it holds or delays.
func (a *Active) Remove() {
	e := a.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := slices.Index(e.active(), a); i >= 0 {
		rules := slices.Delete(slices.Clone(e.active()), i, i+1)
		e.rules.Store(&rules)
		close(a.removed)
	}
}

// Close removes every rule and waits for the engine's goroutines. A watch that
// has been lagged depends on one, so it ends, as watches may at any time.
func (e *Engine) Close() {
	e.mu.Lock()
	e.closed = true
	open := e.openWatches()
	e.mu.Unlock()
	for _, rule := range e.active() {
		rule.Remove()
	}
	for _, w := range open {
		w.endIfPumped()
	}
	e.pumps.Wait()
}

// Events returns the latest events, oldest first.
func (e *Engine) Events() []Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.events[max(0, len(e.events)-maxEvents):])
}

func (e *Engine) record(event Event) {
	if e.observe != nil {
		e.observe(event)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.events) == 2*maxEvents {
		e.events = append(e.events[:0], e.events[maxEvents:]...)
	}
	e.events = append(e.events, event)
}
