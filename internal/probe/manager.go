package probe

import (
	"strings"
	"sync"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

// This file has what the hooks in controller-runtime call.

// Starting is called when a part of a manager is due to start, and returns when it may. The
// part calls started, once or more, when it is ready.
func (p *Probe) Starting(part string, cancel <-chan struct{}) (started func()) {
	if p.Aside() {
		return func() {}
	}
	s := p.scheduler
	now := s.lock()
	defer s.mu.Unlock()
	r := &Record{What: Started, Start: now, Part: part, During: p.tests.current(), Holdable: AtStart}
	if strings.HasPrefix(part, ControllerPart) {
		r.Holdable = AtControllerStart
	}
	s.progress.starting[part]++
	if part == CachePart {
		s.progress.awaitsControllers, s.progress.cacheStarted = true, now
	}
	released := s.tryHold(now, r)
	s.sitOut(now, released, cancel)
	if released != nil {
		s.traffic.inFlight++ // The step that released it lasts until it is ready.
	}
	return sync.OnceFunc(func() {
		r.End = s.lock()
		defer s.mu.Unlock()
		s.progress.starting[part]--
		if r.Holdable == AtControllerStart {
			s.progress.awaitsControllers = false
		}
		if released != nil {
			s.traffic.inFlight--
			s.traffic.moved = r.End
		}
		p.Write(r)
	})
}

// passes knows which pass each goroutine is making.
type passes struct {
	after []func(Record) time.Duration

	mu          sync.Mutex
	begun       int
	byGoroutine map[int]*Record
}

func (p *passes) begin(r *Record) (end func()) {
	goroutine := call.Goroutine()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byGoroutine == nil {
		p.byGoroutine = map[int]*Record{}
	}
	p.begun++
	r.Pass = p.begun
	p.byGoroutine[goroutine] = r
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.byGoroutine, goroutine)
	}
}

// Pass returns the record of the pass that its caller is making, or nil.
func (p *Probe) Pass() *Record {
	goroutine := call.Goroutine()
	p.passes.mu.Lock()
	defer p.passes.mu.Unlock()
	return p.passes.byGoroutine[goroutine]
}

// AfterPass has a function called with each pass that ends. It returns the time after which the key is to be requeued.
// AfterPass itself is called before any test begins.
func (p *Probe) AfterPass(ended func(pass Record) (requeue time.Duration)) {
	p.passes.after = append(p.passes.after, ended)
}

// BeginPass is called before a controller's Reconcile. end takes what that returned, and gives
// the time after which the key is really to be requeued.
func (p *Probe) BeginPass(controller, key string) (end func(failed bool, requeue time.Duration) time.Duration) {
	if p.Aside() {
		return func(_ bool, requeue time.Duration) time.Duration { return requeue }
	}
	r := &Record{What: Reconciled, Start: time.Now(), Part: ControllerPart + controller, Request: call.Request{Name: key, Caller: call.ByController}, During: p.tests.current()}
	forget := p.passes.begin(r)
	return func(failed bool, requeue time.Duration) time.Duration {
		forget()
		r.End = time.Now()
		r.Erred, r.Requeue = failed, requeue
		p.Write(r)
		pass := *r
		for _, ended := range p.passes.after {
			pass.Requeue = ended(pass)
		}
		p.scheduler.noteRequeue(pass.Requeue)
		return pass.Requeue
	}
}

// sameRead is how long a repeated read from a cache goes unrecorded, so that a loop with no
// sleep doesn't fill the trace.
const sameRead = 5 * time.Millisecond

// ReadCache is called after a get from a cache, and with no name before a list. There is no
// version if the object wasn't found.
func (p *Probe) ReadCache(group, kind, namespace, name, version string) {
	if p.Aside() {
		return
	}
	now := time.Now()
	r := &Record{What: Cached, Start: now, End: now, Kind: kind, Version: version, Request: call.Request{Verb: call.Get, Group: group, Namespace: namespace, Name: name}}
	if name == "" {
		r.Verb = call.List
	}
	p.Attribute(r, call.Capture())

	p.mu.Lock()
	last := p.lastRead
	repeated := last != nil && now.Sub(last.End) < sameRead && last.Request == r.Request && last.Kind == kind && last.Version == version && last.Pass == r.Pass && last.Path() == r.Path()
	if !repeated {
		p.lastRead = r
	}
	p.mu.Unlock()
	if !repeated {
		ended := p.scheduler.beginMove(r)
		r.Start = now
		p.Write(r)
		ended()
	}
}
