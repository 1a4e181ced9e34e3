// Package call describes a call to an API server: what it asks for, and whose goroutine makes it.
package call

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

// Vital reports whether failing r would take a manager down, not test it.
func (r Request) Vital() bool {
	return r.Resource == "leases" && r.Group == "coordination.k8s.io" || r.Group == "" && IsHealth(r.Resource)
}

// IsHealth reports whether a segment of a path names a health check.
func IsHealth(segment string) bool {
	return segment == "healthz" || segment == "readyz" || segment == "livez"
}

// Key returns the key by which a controller reconciles r's object.
func (r Request) Key() string { return r.Namespace + "/" + r.Name }

// Modifies reports whether r changes an object that exists, if it succeeds.
func (r Request) Modifies() bool { return r.Verb == Update || r.Verb == Patch || r.Verb == Apply }

// Reads reports whether r changes nothing.
func (r Request) Reads() bool { return r.Verb == Get || r.Verb == List || r.Verb == Watch }

const (
	// SenderHeader names who has sent a request that flakekit makes or passes on for another program, such as one of
	// Kubernetes' controllers.
	SenderHeader = "X-Flakekit-Sender"
	// Unseen is the sender of a request that is no part of a hunt.
	Unseen = "unseen"
)
