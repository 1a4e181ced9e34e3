package fault

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
)

// The verbs of the API. Apply is a Patch too.
const (
	Get              = "get"
	List             = "list"
	Watch            = "watch"
	Create           = "create"
	Update           = "update"
	Patch            = "patch"
	Apply            = "apply"
	Delete           = "delete"
	DeleteCollection = "deletecollection"
)

// Request is what a request to an API server asks for. Resource is empty for
// discovery, and is the endpoint's name for a health check.
type Request struct {
	Verb        string `json:"verb,omitempty"`
	Group       string `json:"group,omitempty"`
	Resource    string `json:"resource,omitempty"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
	Name        string `json:"name,omitempty"`
	Caller      string `json:"caller,omitempty"` // empty until something needs it
}

func (r Request) String() string {
	s := r.Verb + " " + r.Qualified()
	if r.Resource == "" {
		s = r.Verb + " (discovery)"
	}
	if r.Subresource != "" {
		s += "/" + r.Subresource
	}
	switch {
	case r.Namespace != "" && r.Name != "":
		s += " " + r.Namespace + "/" + r.Name
	case r.Namespace != "":
		s += " in " + r.Namespace
	case r.Name != "":
		s += " " + r.Name
	}
	if r.Caller != "" {
		s += " by " + r.Caller
	}
	return s
}

// Qualified returns the resource with its group.
func (r Request) Qualified() string {
	if r.Group == "" {
		return r.Resource
	}
	return r.Resource + "." + r.Group
}

// vital reports whether failing r would take a manager down, not test it.
func (r Request) vital() bool {
	return r.Resource == "leases" && r.Group == "coordination.k8s.io" || r.Group == "" && isHealth(r.Resource)
}

func isHealth(segment string) bool {
	return segment == "healthz" || segment == "readyz" || segment == "livez"
}

// exchange is one request on its way through the rules.
type exchange struct {
	Request
	http *http.Request
	base http.RoundTripper // straight to the server

	version    string // group/version
	collection string // the URL path of the resource
	met        int    // the number of the last rule that it has met
	stack      *callStack
	sent       *sentBody
	suffered   Fault // the last that a rule has injected
}

func newExchange(req *http.Request, base http.RoundTripper) *exchange {
	x := &exchange{http: req, base: base}
	x.parsePath(req.URL.Path)
	named := x.Name != "" || x.collection == ""
	switch req.Method {
	case http.MethodPost:
		x.Verb = Create
	case http.MethodPut:
		x.Verb = Update
	case http.MethodPatch:
		x.Verb = Patch
		if strings.HasPrefix(req.Header.Get("Content-Type"), "application/apply-patch") {
			x.Verb = Apply
		}
	case http.MethodDelete:
		x.Verb = Delete
		if !named {
			x.Verb = DeleteCollection
		}
	default:
		if x.Verb == "" && named {
			x.Verb = Get
		} else if x.Verb == "" {
			x.Verb = List
		}
	}
	if x.Verb == List && req.URL.RawQuery != "" {
		query := req.URL.Query()
		if watch := query.Get("watch"); watch == "true" || watch == "1" {
			x.Verb = Watch
		}
		if selector, err := fields.ParseSelector(query.Get("fieldSelector")); err == nil {
			x.Name, _ = selector.RequiresExactMatch("metadata.name")
		}
	}
	return x
}

// parsePath reads [prefix]/apis/GROUP/VERSION[/namespaces/NS]/RESOURCE[/NAME[/SUB]].
// A proxy such as Rancher's adds the prefix.
func (x *exchange) parsePath(path string) {
	all := strings.Split(strings.TrimSuffix(path, "/"), "/")
	rest := all
	for len(rest) > 0 && rest[0] != "api" && rest[0] != "apis" {
		if isHealth(rest[0]) {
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
		x.Verb, rest = Watch, rest[1:]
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

// body returns the request's body, and leaves it there to be sent.
func (x *exchange) body() []byte {
	req := x.http
	if req.Body == nil || req.Body == http.NoBody {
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
	x.http = req.Clone(req.Context())
	x.http.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	x.http.Body, _ = x.http.GetBody()
	if err != nil {
		x.http.Body, x.http.GetBody = io.NopCloser(failingReader{err}), nil
	}
	return data
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }

// discard does what a RoundTripper owes a request that it doesn't send.
func (x *exchange) discard() {
	if x.http.Body != nil {
		_ = x.http.Body.Close()
	}
}

// resolveName finds the name of an object being created, which isn't in the path.
func (x *exchange) resolveName() {
	if x.Verb == Create && x.Name == "" {
		x.Name = x.content().name
	}
}

func (x *exchange) resolveCaller() {
	if x.stack == nil {
		x.stack = captureStack()
		x.Caller = x.stack.caller
	}
}

// meets reports whether rule is new to x.
func (x *exchange) meets(rule *Active) bool {
	isNew := rule.number > x.met
	x.met = max(x.met, rule.number)
	return isNew
}
