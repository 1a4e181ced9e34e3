// Package tap feeds a probe the requests and watch events of every client-go client in a test binary.
package tap

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/inject"
	"github.com/flakekit/flakekit/internal/probe"
)

// Part is a fault's own code inside a suite. Either function may be nil.
type Part struct {
	// Request is called with each request, before the probe knows of it. next admits, sends and traces it.
	Request func(r *Request, next inject.Sender) (*http.Response, error)
	// Event is called with each event of a controller's watch, after its first sync. expire drops the event, and
	// ends the watch so that its informer lists again.
	Event func(r *probe.Record, expire func())
}

// Request is one on its way to the server.
type Request struct {
	*inject.Exchange
	Record *probe.Record
	// Retry says that it is a later attempt at a test's write.
	Retry bool
	// Send is the way to the server, which a Part may replace.
	Send inject.Sender
}

// Tap sits under the clients.
type Tap struct {
	probe     *probe.Probe
	parts     []Part
	engine    inject.Engine
	begin     sync.Once
	begun     atomic.Bool
	numbers   numbers
	snapshots snapshots
	servers   *ownServers
	versions  *versions // nil unless the plan asks for Leaves
}

// New returns the tap of a probe.
func New(p *probe.Probe, parts ...Part) *Tap {
	t := &Tap{probe: p, parts: parts, servers: newOwnServers()}
	if p.Plan.Leaves {
		t.versions = &versions{}
	}
	t.engine.Intercept = t.intercept
	t.engine.Observe = func(e inject.Event) {
		r := &probe.Record{Start: e.Time, End: e.Time, Request: e.Request, Fault: e.Rule.Fault.String(), Rule: e.Rule.Planned}
		if e.Outcome == inject.Refused {
			r.Refused = e.Detail
		}
		if e.Outcome != inject.Immune {
			p.Write(r)
		}
	}
	return t
}

// Wrap puts the tap around a client's transport.
func (t *Tap) Wrap(base http.RoundTripper) http.RoundTripper { return &transport{t, base} }

type transport struct {
	*Tap
	base http.RoundTripper
}

// WrappedRoundTripper lets client-go reach the real transport, to close connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.base }

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := inject.NewExchange(req, t.base)
	x.ResolveCaller()
	// Starting and stopping the servers is no part of a test, and a suite's own
	// injector makes writes that aren't the test's.
	sender := req.Header.Get(call.SenderHeader)
	if sender != "" {
		x.Caller = call.ByController
	}
	if x.Stack.InEnvtest() || inject.IsRival(x.Stack) || sender == call.Unseen {
		if t.begun.Load() && !x.Reads() {
			t.probe.Write(&probe.Record{What: probe.Untraced, Start: time.Now(), End: time.Now(), Request: x.Request})
		}
		return t.base.RoundTrip(req)
	}
	t.begin.Do(func() {
		t.probe.Write(&probe.Record{Package: t.probe.Plan.Package})
		t.begun.Store(true)
		t.addRules()
	})
	r := &Request{Exchange: x, Record: t.describe(x), Send: func() (*http.Response, error) { return t.engine.Send(x) }}
	allowed := t.probe.Plan.AnyHost || t.servers.has(req.URL)
	if !allowed {
		r.Send = func() (*http.Response, error) { return t.base.RoundTrip(x.HTTP) }
	}
	if !allowed && x.Resource != "" {
		r.Record.Holdable, r.Record.Foreign, r.Record.Refused = "", true, probe.Foreign
	}
	if isTestWrite(x) {
		r.Retry = t.numbers.assign(x, r.Record)
	}
	if allowed && isFirstSync(x) {
		defer t.probe.Starting(probe.SyncPart+x.Qualified(), req.Context().Done())()
	}
	return t.pass(r, t.parts)
}

// pass gives a request to each of some parts in turn, and then sends it.
func (t *Tap) pass(r *Request, parts []Part) (*http.Response, error) {
	for i, part := range parts {
		if part.Request != nil {
			return part.Request(r, func() (*http.Response, error) { return t.pass(r, parts[i+1:]) })
		}
	}
	x, record := r.Exchange, r.Record
	done := t.probe.Admit(record, x.Stack.Has("k8s.io/client-go/util/retry."), x.HTTP.Context().Done())
	resp, err := r.Send()
	record.End = time.Now()
	if err == nil {
		record.Code = resp.StatusCode
		t.identify(x, record, resp)
	} else if record.Foreign { // There is no server at all.
		record.Foreign, record.Refused = false, ""
	}
	if x.Suffered != nil {
		record.Injected = x.Suffered.String()
	}
	if isTestWrite(x) && record.Succeeded() {
		t.numbers.landed(x, record)
	} else if isTestWrite(x) {
		record.Holdable = ""
	}
	done()
	return resp, err
}

func isTestWrite(x *inject.Exchange) bool { return x.Caller == call.ByTest && !x.Reads() }

// isFirstSync reports whether x asks for the objects that an informer starts with.
func isFirstSync(x *inject.Exchange) bool {
	asks := x.Verb == call.List || x.Verb == call.Watch && x.StreamsList()
	return asks && x.Caller != call.ByTest && !x.Vital() && x.Stack.Has("k8s.io/client-go/tools/cache.")
}

func (t *Tap) describe(x *inject.Exchange) *probe.Record {
	r := &probe.Record{Start: time.Now(), Server: x.HTTP.URL.Host, Request: x.Request, DryRun: x.HTTP.URL.Query().Has("dryRun")}
	t.probe.Attribute(r, x.Stack)
	sender := x.HTTP.Header.Get(call.SenderHeader)
	if sender != "" {
		r.Caller, r.Frames = call.ByController, []call.Frame{{At: sender}}
	}
	if x.Modifies() || x.Verb == call.Delete {
		r.Lock = x.Lock()
	}
	if x.Verb == call.Create && x.Subresource == "" {
		r.Name = x.SentName()
	}
	switch {
	case x.Reads() || r.DryRun || x.Resource == "" || x.Vital():
	case x.Caller == call.ByTest && !r.Detached:
		// A pause gives nobody a start unless somebody learns of the write.
		if t.probe.MayBeWatched(x.Qualified()) {
			r.Holdable = probe.AtTestWrite
		}
	case sender != "", x.Caller != call.ByTest && !x.Stack.Has("net/http.serverHandler"): // A webhook holds up the request that called it.
		r.Holdable = probe.AtWrite
	}
	return r
}

// intercept follows the events of a controller's watch. Those of a cache's first sync are
// left alone: holding them would hold up the whole manager's start, which is another point.
func (t *Tap) intercept(x *inject.Exchange, expire func()) *inject.Interceptor {
	if x.Caller == call.ByTest || x.Vital() {
		return nil
	}
	syncing, query := x.StreamsList(), x.HTTP.URL.Query()
	return &inject.Interceptor{
		Closed: t.probe.Watching(x.Request, query.Get("labelSelector")+query.Get("fieldSelector") != ""),
		Arrived: func(event []byte) <-chan struct{} {
			if syncing || inject.IsBookmark(event) {
				if t.versions != nil {
					t.versions.keep(describeEvent(&probe.Record{}, event))
				}
				syncing = syncing && !inject.EndsList(event)
				return nil
			}
			r := &probe.Record{Server: x.HTTP.URL.Host, Request: x.Request, Holdable: probe.AtEvent}
			t.versions.keep(describeEvent(r, event))
			dropped := false
			for _, part := range t.parts {
				if part.Event != nil {
					part.Event(r, func() { dropped = true })
				}
			}
			if dropped {
				expire()
				return nil
			}
			return t.probe.Arrive(r)
		},
	}
}

// addRules waits for the first request, so that times count from the tests' start.
func (t *Tap) addRules() {
	for i, text := range t.probe.Plan.Rules {
		rule, after, err := inject.ParseRule(text, t.probe.Plan.Seed+int64(i))
		if err != nil {
			panic(fmt.Sprint("flakekit: ", err))
		}
		rule.Planned = i + 1
		if after > 0 {
			time.AfterFunc(after, func() { _, _ = t.engine.Add(rule) })
		} else {
			_, _ = t.engine.Add(rule)
		}
	}
}
