// Package probe is flakekit inside a test binary. It knows which test runs, and keeps the trace of events. It can hold
// something up at a point, and keep the test behind a barrier. It knows nothing of where events come from: the tap
// package feeds it requests, the points package what happens in Go code, and the hooks in other libraries tests, waits and
// reconciles.
//
// This package, those below it, call, inject and the faults' inside and woven packages are compiled into other people's suites. So they
// keep to Go 1.22, and import only each other, the standard library, and what client-go's rest package depends on in
// every version from v0.23.
package probe

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

// Probe carries out a Plan.
type Probe struct {
	Plan Plan

	started    time.Time
	tests      Tests
	scheduler  *scheduler
	passes     passes
	unanswered unanswered

	mu    sync.Mutex
	trace io.Writer
	// lastRead is the latest read from a cache.
	lastRead *Record
}

// Start returns nil if the binary was given no plan.
func Start() *Probe {
	path := os.Getenv(PlanVariable)
	if path == "" {
		return nil
	}
	_ = os.Unsetenv(PlanVariable) // It isn't meant for programs that the tests run.
	var plan Plan
	var trace *os.File
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &plan)
	}
	if err == nil {
		trace, err = os.OpenFile(plan.Trace, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	}
	if err != nil {
		panic(fmt.Sprint("flakekit: reading the plan: ", err))
	}
	return New(plan, trace)
}

// New returns a probe that lasts as long as the process.
func New(plan Plan, trace io.Writer) *Probe {
	p := &Probe{Plan: plan, started: time.Now(), trace: trace}
	p.scheduler = newScheduler(plan, time.Now, p.tests.current, p.Write)
	p.scheduler.traffic.computing = Computing
	p.tests.ordered = len(plan.Orders)+len(plan.Sequence) > 0 && !plan.onlyInCode()
	p.tests.paused = func(test string) {
		p.Write(&Record{What: WentParallel, Start: time.Now(), End: time.Now(), During: test, Frames: p.userFrames(call.Here().Stack())})
	}
	p.tests.sequence = plan.Sequence
	p.tests.changed = p.scheduler.tick
	p.tests.failed = func() { p.scheduler.fail(p.userFrames(call.Capture())) }
	p.tests.ended = p.unanswered.await
	if plan.onlyInCode() {
		p.scheduler.tickEvery(idleTick)
	} else if len(plan.Orders) > 0 || len(plan.SatOut) > 0 {
		p.scheduler.tickEvery(schedulerTick)
	}
	return p
}

// Tests returns what the hooks in the testing package and Ginkgo report to.
func (p *Probe) Tests() *Tests { return &p.tests }

// BeginWait is called at the start of a polling loop. It returns nil unless the test itself waits.
func (p *Probe) BeginWait(sort string, limit time.Duration) Wait {
	if p.Aside() {
		return nil
	}
	stack := call.Capture()
	if stack.Caller != call.ByTest || stack.Detached || stack.InEnvtest() {
		return nil
	}
	r := Record{Request: call.Request{Caller: call.ByTest}, Frames: p.userFrames(stack), During: p.tests.of(call.Goroutine())}
	return p.scheduler.beginWait(sort, limit, r)
}

// Aside reports whether the hooks are to do nothing, as inside testing/synctest, whose channels no other goroutine may
// touch. Its clock begins in the past and, from Go 1.25, has no monotonic reading.
func (p *Probe) Aside() bool {
	now := time.Now()
	return now.Before(p.started) || now == now.Round(0) //nolint:staticcheck // Equal would ignore just what is asked.
}

func (p *Probe) userFrames(stack *call.Stack) []call.Frame {
	return stack.UserFrames(p.Plan.ModuleDir, p.Plan.ModulePath)
}

// Attribute fills in who has done what a record tells of, at which lines, and in which test or pass.
func (p *Probe) Attribute(r *Record, stack *call.Stack) {
	r.Caller, r.Frames = stack.Caller, p.userFrames(stack)
	if stack.Caller == call.ByTest {
		r.Goroutine, r.Detached = call.Goroutine(), stack.Detached
	} else if pass := p.Pass(); pass != nil {
		r.Pass = pass.Pass
	}
	r.During = p.tests.of(r.Goroutine)
}

// Admit is called before a request is sent, and returns when it may be. retrying says that client-go's retry sends it.
// Call done once the record has the answer: that traces it, and returns when the sender may go on.
func (p *Probe) Admit(r *Record, retrying bool, cancel <-chan struct{}) (done func()) {
	ended := p.scheduler.beginMove(r)
	poll := p.scheduler.admit(r, retrying, cancel)
	traced := func() {}
	if !r.Reads() && !p.Aside() {
		traced = p.unanswered.add()
	}
	return func() {
		p.scheduler.done(r, poll)
		p.Write(r)
		traced()
		if r.Holdable == AtTestWrite {
			p.scheduler.afterWrite(r, cancel)
		}
		ended()
	}
}

// Running returns the test whose order is in force, and that order. It is the zero Order once the test has failed.
func (p *Probe) Running() (test string, order Order) {
	s := p.scheduler
	s.lock()
	defer s.mu.Unlock()
	if s.failed {
		return s.test, Order{}
	}
	return s.test, s.order
}

// Write adds a record to the trace.
func (p *Probe) Write(r *Record) {
	line, _ := json.Marshal(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.trace.Write(append(line, '\n'))
}
