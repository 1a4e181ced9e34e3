package tap

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/inject"
	"github.com/flakekit/flakekit/internal/probe"
)

// ownPort is the one that the stubbed runs listen on.
const ownPort = 6443

type stub func(*http.Request) io.ReadCloser

func (s stub) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: s(req)}, nil
}

func stubbed(plan probe.Plan, trace io.Writer) *Tap {
	plan.ModuleDir, plan.ModulePath = "/none", "none"
	t := New(probe.New(plan, trace))
	t.servers.listens = func(port int) bool { return port == ownPort }
	return t
}

func holding(at probe.Point, stall time.Duration) probe.Plan {
	return probe.Plan{Orders: map[string]probe.Order{"": {Hold: probe.Hold{Schedule: probe.Schedule{At: at}, Stall: stall}}}}
}

// No request leaves this test: its transport is a stub.
func TestProbeInjectsOnlyIntoItsOwnServers(t *testing.T) {
	for _, c := range []struct {
		host             string
		anyHost, injects bool
	}{
		{"127.0.0.1:6443", false, true}, {"[::1]:6443", false, true}, {"localhost:6443", false, true},
		{"127.0.0.1:7443", false, false}, {"localhost", false, false}, {"cluster.invalid:6443", false, false}, {"localhost.invalid:6443", false, false},
		{"cluster.invalid", true, true}, {"127.0.0.1:7443", true, true},
	} {
		var trace bytes.Buffer
		var methods []string
		transport := stubbed(probe.Plan{Rules: []string{"conflict,times=1"}, AnyHost: c.anyHost}, &trace).Wrap(stub(func(req *http.Request) io.ReadCloser {
			methods = append(methods, req.Method)
			return io.NopCloser(strings.NewReader(`{"metadata":{"resourceVersion":"2"}}`))
		}))
		req, _ := http.NewRequest("PUT", "https://"+c.host+"/api/v1/nodes/a", strings.NewReader(`{"metadata":{"resourceVersion":"1"}}`))
		if _, err := transport.RoundTrip(req); err != nil || len(methods) > 1 != c.injects {
			t.Errorf("%+v: sent %v, %v", c, methods, err)
		}
		if strings.Contains(trace.String(), probe.Foreign) == c.injects {
			t.Errorf("%+v: the trace is %s", c, &trace)
		}
	}
}

func TestProbeHoldsOnlyForItsOwnServers(t *testing.T) {
	for host, want := range map[string]string{"localhost:6443": `"what":"hold"`, "localhost:7443": probe.Foreign} {
		var trace bytes.Buffer
		tap := stubbed(holding(probe.AtTestWrite, 1), &trace)
		tap.probe.Watching(call.Request{Resource: "nodes"}, true)
		req, _ := http.NewRequest("DELETE", "https://"+host+"/api/v1/nodes/a", nil)
		_, err := tap.Wrap(stub(func(*http.Request) io.ReadCloser { return http.NoBody })).RoundTrip(req)
		if text := trace.String(); err != nil || !strings.Contains(text, want) || strings.Count(text, `"what":"hold"`)+strings.Count(text, `"refused"`) != 1 {
			t.Errorf("%s: %v; the trace is %s", host, err, text)
		}
	}
}

// A child that isn't a server stands for a port-forward that a test has started.
func TestWhoListens(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	port, listens := listener.Addr().(*net.TCPAddr).Port, newOwnServers().listens
	if !listens(port) {
		t.Error("a listener of this process is foreign")
	}
	socket, _ := listener.File()
	child := exec.CommandContext(t.Context(), "sleep", "600")
	child.ExtraFiles = []*os.File{socket}
	if err := errors.Join(child.Start(), socket.Close(), listener.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() })
	if listens(port) {
		t.Error("the listener of a program that is no server is the run's")
	}
}

func TestAFirstSyncIsNotHeld(t *testing.T) {
	tap := stubbed(holding(probe.AtEvent, time.Hour), io.Discard)
	req, _ := http.NewRequest("GET", "https://localhost/api/v1/pods?watch=true&sendInitialEvents=true", nil)
	watch := tap.intercept(inject.NewExchange(req, nil), nil)
	for _, c := range []struct {
		event string
		held  bool
	}{
		{`{"type":"ADDED"}`, false},
		{`{"type":"BOOKMARK","object":{}}`, false},
		{`{"type":"ADDED"}`, false},
		{`{"type":"BOOKMARK","object":{"metadata":{"annotations":{"k8s.io/initial-events-end":"true"}}}}`, false},
		{`{"type":"ADDED"}`, true},
		{`{"type":"BOOKMARK","object":{}}`, false},
	} {
		if held := watch.Arrived([]byte(c.event)) != nil; held != c.held {
			t.Errorf("%s: held is %v", c.event, held)
		}
	}
}

// BenchmarkTrace sets a traced update of a 10 KB object beside a bare one.
func BenchmarkTrace(b *testing.B) {
	object := `{"metadata":{"name":"a","uid":"1","resourceVersion":"1"},"spec":"` + strings.Repeat("x", 10000) + `"}`
	bare := stub(func(*http.Request) io.ReadCloser { return io.NopCloser(strings.NewReader(object)) })
	trace, err := os.Create(filepath.Join(b.TempDir(), "trace"))
	if err != nil {
		b.Fatal(err)
	}
	defer trace.Close()
	for name, transport := range map[string]http.RoundTripper{"bare": bare, "traced": New(probe.New(probe.Plan{}, trace)).Wrap(bare)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				req, _ := http.NewRequest("PUT", "https://127.0.0.1/api/v1/nodes/a", strings.NewReader(object))
				_, _ = transport.RoundTrip(req)
			}
		})
	}
}

func TestTheTestsEndOnceTheirWritesAreTraced(t *testing.T) {
	var trace bytes.Buffer
	tap, sent, ending := stubbed(probe.Plan{}, &trace), make(chan struct{}), make(chan struct{})
	transport := tap.Wrap(stub(func(*http.Request) io.ReadCloser {
		close(sent)
		<-ending
		return http.NoBody
	}))
	req, _ := http.NewRequest("DELETE", "https://127.0.0.1/api/v1/nodes/a", nil)
	go func() { _, _ = transport.RoundTrip(req) }()
	<-sent
	time.AfterFunc(10*time.Millisecond, func() { close(ending) })
	tap.probe.Tests().End()
	if !strings.Contains(trace.String(), `"verb":"delete"`) {
		t.Errorf("the trace is %s", &trace)
	}
}

func TestAStreamIsSentUnread(t *testing.T) {
	stream := iotest.ErrReader(errors.New("it has been read"))
	var sent io.Reader
	transport := stubbed(probe.Plan{}, io.Discard).Wrap(stub(func(req *http.Request) io.ReadCloser {
		sent = req.Body
		return http.NoBody
	}))
	req, _ := http.NewRequest("POST", "https://localhost:6443/api/v1/nodes", stream)
	if _, err := transport.RoundTrip(req); err != nil || sent != req.Body {
		t.Errorf("sent %v, %v", sent, err)
	}
}
