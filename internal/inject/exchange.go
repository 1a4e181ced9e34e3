package inject

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/flakekit/flakekit/internal/call"
)

// Exchange is one request on its way through the rules.
type Exchange struct {
	call.Request
	HTTP *http.Request
	base http.RoundTripper // straight to the server

	version    string // group/version
	collection string // the URL path of the resource
	met        int    // the number of the last rule that it has met
	Stack      *call.Stack
	sent       *sentBody
	Suffered   Fault // the last that a rule has injected
}

// NewExchange reads what a request asks for. base is the way to its server.
func NewExchange(req *http.Request, base http.RoundTripper) *Exchange {
	x := &Exchange{HTTP: req, base: base}
	x.parsePath(req.URL.Path)
	named := x.Name != "" || x.collection == ""
	switch req.Method {
	case http.MethodPost:
		x.Verb = call.Create
	case http.MethodPut:
		x.Verb = call.Update
	case http.MethodPatch:
		x.Verb = call.Patch
		if strings.HasPrefix(req.Header.Get("Content-Type"), "application/apply-patch") {
			x.Verb = call.Apply
		}
	case http.MethodDelete:
		x.Verb = call.Delete
		if !named {
			x.Verb = call.DeleteCollection
		}
	default:
		if x.Verb == "" && named {
			x.Verb = call.Get
		} else if x.Verb == "" {
			x.Verb = call.List
		}
	}
	if x.Verb == call.List && req.URL.RawQuery != "" {
		query := req.URL.Query()
		if watch := query.Get("watch"); watch == "true" || watch == "1" {
			x.Verb = call.Watch
		}
		if selector, err := fields.ParseSelector(query.Get("fieldSelector")); err == nil {
			x.Name, _ = selector.RequiresExactMatch("metadata.name")
		}
	}
	return x
}

// parsePath reads [prefix]/apis/GROUP/VERSION[/namespaces/NS]/RESOURCE[/NAME[/SUB]].
// A proxy such as Rancher's adds the prefix.
func (x *Exchange) parsePath(path string) {
	all := strings.Split(strings.TrimSuffix(path, "/"), "/")
	rest := all
	for len(rest) > 0 && rest[0] != "api" && rest[0] != "apis" {
		if call.IsHealth(rest[0]) {
			x.Resource = rest[0]
			return
		}
		rest = rest[1:]
	}
	switch {
	case len(rest) > 2 && rest[0] == "api":
		x.version, rest = rest[1], rest[2:]
	case len(rest) > 3 && rest[0] == "apis":
		x.Group, x.version, rest = rest[1], rest[1]+"/"+rest[2], rest[3:]
	default:
		return
	}
	if rest[0] == "watch" && len(rest) > 1 {
		x.Verb, rest = call.Watch, rest[1:]
	}
	if rest[0] == "namespaces" && len(rest) > 2 && rest[2] != "status" && rest[2] != "finalize" {
		x.Namespace, rest = rest[1], rest[2:]
	}
	x.Resource, x.collection = rest[0], strings.Join(all[:len(all)-len(rest)+1], "/")
	if len(rest) > 1 {
		x.Name = rest[1]
	}
	if len(rest) > 2 {
		x.Subresource = rest[2]
	}
}

// Body returns the request's body, and leaves it there to be sent. It returns nil for a stream, which may not end until
// the server has answered.
func (x *Exchange) Body() []byte {
	req := x.HTTP
	isStream := req.GetBody == nil && req.ContentLength <= 0
	if req.Body == nil || req.Body == http.NoBody || isStream {
		return nil
	}
	if req.GetBody != nil {
		if body, err := req.GetBody(); err == nil {
			data, _ := io.ReadAll(body)
			return data
		}
	}
	data, err := io.ReadAll(req.Body)
	_ = req.Body.Close()
	x.HTTP = req.Clone(req.Context())
	x.HTTP.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	x.HTTP.Body, _ = x.HTTP.GetBody()
	if err != nil {
		x.HTTP.Body, x.HTTP.GetBody = io.NopCloser(failingReader{err}), nil
	}
	return data
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

// discard does what a RoundTripper owes a request that it doesn't send.
func (x *Exchange) discard() {
	if x.HTTP.Body != nil {
		_ = x.HTTP.Body.Close()
	}
}

// resolveName finds the name of an object being created, which isn't in the path.
func (x *Exchange) resolveName() {
	if x.Verb == call.Create && x.Name == "" {
		x.Name = x.content().name
	}
}

// ResolveCaller sets the Stack and the Caller, unless they are known.
func (x *Exchange) ResolveCaller() {
	if x.Stack == nil {
		x.Stack = call.Capture()
		x.Caller = x.Stack.Caller
	}
}

// meets reports whether rule is new to x.
func (x *Exchange) meets(rule *Active) bool {
	isNew := rule.number > x.met
	x.met = max(x.met, rule.number)
	return isNew
}
