package fault

import (
	"sync"
	"time"
)

// This file has what the hooks in controller-runtime call.

// Starting is called when a part of a manager is due to start, and returns when it may. The
// part calls started, once or more, when it is ready.
func (p *Probe) Starting(part string, cancel <-chan struct{}) (started func()) {
	if p.aside() {
		return func() {}
	}
	s := p.scheduler
	now := s.lock()
	defer s.mu.Unlock()
	r := &Record{What: Started, Start: now, Part: part, During: p.tests.current(), Holdable: SlowStart}
	released := s.tryHold(now, r)
	s.sitOut(now, released, cancel)
	if released != nil {
		s.traffic.inFlight++ // The step that released it lasts until it is ready.
	}
	return sync.OnceFunc(func() {
		r.End = s.lock()
		defer s.mu.Unlock()
		if released != nil {
			s.traffic.inFlight--
			s.traffic.moved = r.End
		}
		p.write(r)
	})
}

// firstSync reports whether x asks for the objects that an informer starts with.
func (x *exchange) firstSync() bool {
	asks := x.Verb == List || x.Verb == Watch && x.http.URL.Query().Get("sendInitialEvents") == "true"
	return asks && x.Caller != ByTest && !x.vital() && x.stack.has("k8s.io/client-go/tools/cache.")
}

// passes knows which pass each goroutine is making.
type passes struct {
	mu          sync.Mutex
	begun       int
	byGoroutine map[int]*Record
}

func (p *passes) begin(r *Record) (end func()) {
	goroutine := goroutineID()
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

// record returns that of the caller's pass, or nil.
func (p *passes) record() *Record {
	goroutine := goroutineID()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byGoroutine[goroutine]
}

// current returns the number of the caller's pass, or 0.
func (p *passes) current() int {
	if r := p.record(); r != nil {
		return r.Pass
	}
	return 0
}

// BeginPass is called before a controller's Reconcile. end takes what that returned, and gives
// the time after which the key is really to be requeued.
func (p *Probe) BeginPass(controller, key string) (end func(failed bool, requeue time.Duration) time.Duration) {
	if p.aside() {
		return func(_ bool, requeue time.Duration) time.Duration { return requeue }
	}
	r := &Record{What: Reconciled, Start: time.Now(), Part: ControllerPart + controller, Request: Request{Name: key, Caller: ByController}, During: p.tests.current()}
	forget := p.passes.begin(r)
	return func(failed bool, requeue time.Duration) time.Duration {
		forget()
		r.End = time.Now()
		r.Erred, r.Requeue = failed, requeue
		p.write(r)
		return p.scheduler.endPass(r)
	}
}

// sameRead is how long a repeated read from a cache goes unrecorded, so that a loop with no
// sleep doesn't fill the trace.
const sameRead = 5 * time.Millisecond

// ReadCache is called after a get from a cache, and with no name before a list. There is no
// version if the object wasn't found.
func (p *Probe) ReadCache(group, kind, namespace, name, version string) {
	if p.aside() {
		return
	}
	stack, now := captureStack(), time.Now()
	r := &Record{
		What: Cached, Start: now, End: now, Kind: kind, Version: version, Frames: p.userFrames(stack),
		Request: Request{Verb: Get, Group: group, Namespace: namespace, Name: name, Caller: stack.caller},
	}
	if name == "" {
		r.Verb = List
	}
	if stack.caller == ByTest {
		r.Goroutine, r.Detached = goroutineID(), stack.detached
	} else {
		r.Pass = p.passes.current()
	}
	r.During = p.tests.of(r.Goroutine)

	p.mu.Lock()
	last := p.lastRead
	repeated := last != nil && now.Sub(last.End) < sameRead && last.Request == r.Request && last.Kind == kind && last.Version == version && last.Pass == r.Pass && last.Path() == r.Path()
	if !repeated {
		p.lastRead = r
	}
	p.mu.Unlock()
	if !repeated {
		p.write(r)
	}
}
