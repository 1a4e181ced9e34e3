package trace

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
)

// provenance knows which versions of objects the tests' own process accounts for.
type provenance struct {
	known map[string]bool // versions
	// first is the version of the first traced write, or the latest such of several servers. What is older
	// may have been there all along.
	first uint64
	// unanswered holds the writes that may have made a version which no answer shows, such as deletes.
	unanswered []*probe.Record
	created    map[call.Request]*probe.Record
}

func newProvenance(records []*probe.Record) *provenance {
	p := &provenance{known: map[string]bool{}, created: map[call.Request]*probe.Record{}}
	firsts := map[string]uint64{}
	for _, r := range records {
		writes := r.IsRequest() && !r.Reads()
		refused := r.Code >= http.StatusBadRequest && r.Code < http.StatusInternalServerError
		switch {
		case r.ByServer && !writes:
			p.known[r.Version] = true
		case r.What == probe.Untraced, writes && r.Version == "" && !refused, writes && r.Fault != "":
			p.unanswered = append(p.unanswered, r)
		}
		if !writes || r.Version == "" {
			continue
		}
		// A write that changes nothing only shows the version that it began with.
		p.known[r.Version] = p.known[r.Version] || r.Version != r.Lock
		if r.Verb == call.Create {
			p.created[nameOf(r)] = r
		}
		if firsts[r.Server] == 0 {
			firsts[r.Server] = number(r.Version)
			p.first = max(p.first, firsts[r.Server])
		}
	}
	return p
}

func nameOf(r *probe.Record) call.Request {
	return call.Request{Group: r.Group, Resource: r.Resource, Namespace: r.Namespace, Name: r.Name}
}

func number(version string) uint64 {
	n, _ := strconv.ParseUint(version, 10, 64)
	return n
}

// showsOutsider reports whether a request has met the work of another process.
func (p *provenance) showsOutsider(r *probe.Record) bool {
	byTest := r.Caller == call.ByTest && r.Reads()
	switch {
	case r.ByServer:
		return false
	case byTest && r.Code == http.StatusNotFound:
		created := p.created[nameOf(r)]
		return created != nil && created.Server == r.Server && created.End.Before(r.Start) && !p.mayHaveGone(r)
	case byTest && r.Verb == call.List:
		return slices.ContainsFunc(r.Items, func(item probe.Item) bool { return p.isUnexplained(r, item) })
	case byTest:
		return p.isUnexplained(r, probe.Item{Namespace: r.Namespace, Name: r.Name, Version: r.Version})
	}
	return r.IsRequest() && r.Succeeded() && p.isUnexplained(r, probe.Item{Namespace: r.Namespace, Name: r.Name, Version: r.Lock})
}

func (p *provenance) isUnexplained(r *probe.Record, item probe.Item) bool {
	if p.first == 0 || number(item.Version) <= p.first || p.known[item.Version] {
		return false
	}
	return !slices.ContainsFunc(p.unanswered, func(w *probe.Record) bool {
		// Two API groups serve the same Events.
		sameResource := w.Qualified() == r.Qualified() || w.Resource == "events" && r.Resource == "events" || r.What == probe.Cached
		return w.Start.Before(r.End) && sameResource && (w.Name == "" || w.Name == item.Name)
	})
}

// mayHaveGone reports whether the process has deleted what a request asks for, or its kind.
func (p *provenance) mayHaveGone(r *probe.Record) bool {
	return slices.ContainsFunc(p.unanswered, func(w *probe.Record) bool {
		return w.Start.Before(r.End) && (w.Resource == "customresourcedefinitions" || w.Qualified() == r.Qualified() && (w.Name == "" || w.Name == r.Name))
	})
}
