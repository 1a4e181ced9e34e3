package fault

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// probe sits under every client of a test binary that flakekit has built. It
// traces requests, and carries out a Plan.
type probe struct {
	Plan
	engine Engine
	begin  sync.Once
	tests  tests
	slow   *slowness // nil with no Delay

	mu       sync.Mutex
	trace    io.Writer
	counts   map[string]int
	attempts map[attemptKey]int
	targets  map[string]*target // by path
}

type attemptKey struct {
	path      string
	object    Request
	goroutine int
}

// StartProbe returns the wrapper for a test binary's transports, or nil if the
// binary was given no plan.
func StartProbe() func(http.RoundTripper) http.RoundTripper {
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
	return newProbe(plan, trace).wrap
}

func newProbe(plan Plan, trace io.Writer) *probe {
	p := &probe{Plan: plan, trace: trace, counts: map[string]int{}, attempts: map[attemptKey]int{}, targets: map[string]*target{}}
	for _, t := range plan.Targets {
		p.targets[t.Path] = &target{Target: t, release: make(chan struct{})}
	}
	if plan.Delay != nil {
		p.slow = newSlowness(p, *plan.Delay)
		p.engine.delay = p.slow.lag
	}
	p.engine.observe = func(e Event) {
		r := &Record{Start: e.Time, End: e.Time, Request: e.Request, Fault: e.Rule.Fault.String(), Rule: e.Rule.planned}
		if e.Outcome == Refused {
			r.Refused = e.Detail
		}
		if e.Outcome != Immune {
			p.write(r)
		}
	}
	return p
}

func (p *probe) wrap(base http.RoundTripper) http.RoundTripper { return &probeTransport{p, base} }

type probeTransport struct {
	*probe
	base http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the real transport, to close connections.
func (t *probeTransport) WrappedRoundTripper() http.RoundTripper { return t.base }

func (t *probeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := newExchange(req, t.base)
	x.resolveCaller()
	// Starting and stopping the servers is no part of a test, and a suite's own
	// injector makes writes that aren't the test's.
	if x.stack.has("sigs.k8s.io/controller-runtime/pkg/envtest.") || x.stack.has(ownPackages+"internal/fault.rival.") {
		return t.base.RoundTrip(req)
	}
	t.begin.Do(func() {
		t.write(&Record{Package: t.Package})
		t.addRules()
	})
	allowed := t.AnyHost || isLoopback(req.URL.Hostname())
	send := func() (*http.Response, error) {
		if !allowed {
			return t.base.RoundTrip(x.http)
		}
		return t.engine.send(x)
	}
	if t.Quiet {
		return send()
	}

	r := t.describe(x)
	if target := t.meet(x, r, allowed); target != nil {
		r.Fault = target.Mode
		if !allowed {
			r.Refused = notLoopback
		} else if err := t.disturb(target, x); err != nil {
			r.Refused = "the competing write failed: " + err.Error()
		}
	}
	if allowed {
		t.slow.before(x, r)
	} else if t.Delay != nil && t.slow.covers(t.Delay.Kind, r) {
		r.Refused = notLoopback
	}
	resp, err := send()
	if r.End = time.Now(); err == nil {
		r.Code = resp.StatusCode
		t.identify(x, r, resp)
	}
	t.settle(x, r)
	t.write(r)
	if allowed && r.Succeeded() {
		t.slow.after(x, r)
	}
	return resp, err
}

const notLoopback = "the server isn't on loopback, and --use-cluster wasn't given"

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// addRules waits for the first request, so that times count from the tests' start.
func (p *probe) addRules() {
	for i, text := range p.Rules {
		rule, after, err := ParseRule(text, p.Seed+int64(i))
		if err != nil {
			panic(fmt.Sprint("flakekit: ", err))
		}
		if rule.planned = i + 1; after > 0 {
			time.AfterFunc(after, func() { _, _ = p.engine.Add(rule) })
		} else {
			_, _ = p.engine.Add(rule)
		}
	}
}

func (p *probe) describe(x *exchange) *Record {
	r := &Record{Start: time.Now(), Server: x.http.URL.Host, Request: x.Request, Frames: x.stack.userFrames(p.ModuleDir, p.ModulePath)}
	if x.Modifies() || x.Verb == Delete {
		r.Lock = x.content().lock
	}
	if x.Caller == ByTest {
		r.Goroutine, r.Detached, r.TestFunc = goroutineID(), x.stack.detached, x.stack.testFunc()
		r.Unwinding = x.stack.has("runtime.Goexit") || x.stack.has("runtime.gopanic")
	}
	p.tests.label(x, r)
	return r
}

// identify notes which object, at which version, a response holds.
func (p *probe) identify(x *exchange, r *Record, resp *http.Response) {
	wanted := x.Modifies() || x.Verb == Create && x.Subresource == "" || x.Verb == Get && x.Caller == ByTest && x.Name != "" && x.Subresource == ""
	if !wanted || !r.Succeeded() {
		return
	}
	data, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if resp.Body = io.NopCloser(bytes.NewReader(data)); err != nil {
		resp.Body = io.NopCloser(io.MultiReader(resp.Body, failingReader{err}))
	}
	meta := decodeMeta(data, resp.Header.Get("Content-Type"))
	if x.Subresource == "" {
		r.Kind = meta.Kind
	}
	if r.UID, r.Version = string(meta.UID), meta.ResourceVersion; r.Name == "" {
		r.Name = meta.Name
	}
}

func (p *probe) write(r *Record) {
	line, _ := json.Marshal(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.trace.Write(append(line, '\n'))
}

// ownPackages are never the user's code, even when flakekit tests its examples.
const ownPackages = "github.com/flakekit/flakekit/"

const maxUserFrames = 8

// userFrames returns the user's lines that led to a request. Those inside the
// HTTP client are transports that the user has wrapped around it.
func (s *callStack) userFrames(dir, module string) []Frame {
	var frames []Frame
	for _, f := range s.frames {
		if f.function == "net/http.send" {
			frames = nil
		}
		at, ours := strings.CutPrefix(f.location, dir+"/")
		if !ours { // under -trimpath
			at, ours = strings.CutPrefix(f.location, module+"/")
		}
		own, isOwn := strings.CutPrefix(f.function, ownPackages)
		if ours && len(frames) < maxUserFrames && !strings.HasPrefix(at, "vendor/") && !strings.Contains(at, "zz_flakekit_") &&
			(!isOwn || !strings.HasPrefix(own, "testkit.") && !strings.HasPrefix(own, "testkit/")) {
			frames = append(frames, Frame{at, f.function[strings.LastIndexByte(f.function, '/')+1:]})
		}
	}
	return frames
}
