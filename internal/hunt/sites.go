package hunt

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
)

// outside stands for a rival whose write no trace shows.
const outside = "(the API server, or another process)"

// path is one chain of calls through which a test writes with a resourceVersion.
// A helper's line can be sound for one caller and racy for another, so trials are
// made for paths, and verdicts given to lines.
type path struct {
	key    string
	frames []fault.Frame
	write  *fault.Record // the occurrence that came nearest to a rival
	in     *history      // the control that it is from
	gap    time.Duration
	last   int // the highest occurrence
	rivals []string
	// expectsConflict is set if it never got anything but a 409.
	expectsConflict bool
	// near is the test's last write before the rival's, and far its last one to the
	// same object. Rivals are held from one of them on.
	near, far *fault.Occurrence
	names     map[string]bool // of its object, in the different controls
	controls  int
}

// history is the requests of one run, with their objects worked out.
type history struct {
	records  []*fault.Record
	byObject map[object][]*fault.Record
	objectOf map[*fault.Record]object
	spans    map[int][2]time.Time // of the test's goroutines
}

// object is a server and a UID: suites have several servers, and reuse names.
type object struct{ server, uid string }

func newHistory(records []*fault.Record) *history {
	h := &history{byObject: map[object][]*fault.Record{}, objectOf: map[*fault.Record]object{}, spans: map[int][2]time.Time{}}
	h.records = slices.Clone(records)
	slices.SortStableFunc(h.records, func(a, b *fault.Record) int { return a.End.Compare(b.End) })
	// A refused write has no UID in its response, and takes that of its name.
	uids := map[[4]string]string{}
	for _, r := range h.records {
		if r.Caller == fault.ByTest {
			span := h.spans[r.Goroutine]
			h.spans[r.Goroutine] = [2]time.Time{cmp.Or(span[0], r.Start), r.End}
		}
		if r.Name == "" || r.Verb == fault.Watch || r.Verb == fault.List {
			continue
		}
		name := [4]string{r.Server, r.Qualified(), r.Namespace, r.Name}
		uids[name] = cmp.Or(r.UID, uids[name])
		o := object{r.Server, cmp.Or(uids[name], name[1]+"/"+name[2]+"/"+name[3])}
		h.objectOf[r], h.byObject[o] = o, append(h.byObject[o], r)
	}
	return h
}

// concurrent reports whether other is outside the sequence of the test that sent w.
func (h *history) concurrent(w, other *fault.Record) bool {
	if other.Caller != fault.ByTest {
		return true
	}
	span := h.spans[w.Goroutine]
	return other.Goroutine != w.Goroutine && (other.Detached || other.End.After(span[0]) && other.Start.Before(span[1]))
}

// rivals returns the writes by others that changed w's object, or came too late to.
// unseen is set if it was read at a version that no traced request gave it.
func (h *history) rivals(w *fault.Record) (writes []*fault.Record, unseen bool) {
	versions, created := map[string]bool{}, false
	all := h.byObject[h.objectOf[w]]
	for _, r := range all {
		if r.Reads() {
			continue
		}
		if r.Modifies() && h.concurrent(w, r) && (r.Code == http.StatusConflict || r.Code == http.StatusNotFound || r.Succeeded() && !versions[r.Version] && r.Version != r.Lock) {
			writes = append(writes, r)
		}
		versions[r.Version] = true
		created = created || r.Verb == fault.Create && r.Succeeded()
	}
	// A delete, or a write with no answer, can make a version that we don't see.
	if i := slices.IndexFunc(all, func(r *fault.Record) bool { return r.Verb == fault.Delete || r.Code == 0 && !r.Reads() }); i >= 0 {
		all = slices.DeleteFunc(slices.Clone(all), func(r *fault.Record) bool { return r.End.After(all[i].Start) })
	}
	unseen = created && slices.ContainsFunc(all, func(r *fault.Record) bool {
		return r.Reads() && r.Version != "" && !versions[r.Version] || r.Lock != "" && r.Succeeded() && !versions[r.Lock]
	})
	return writes, unseen
}

// keptByTheServer are groups whose objects kube-apiserver itself goes on writing.
var keptByTheServer = regexp.MustCompile(`\.(apiextensions|apiregistration|flowcontrol\.apiserver)\.k8s\.io$`)

// changedFromOutside reports whether another process changed an object made in that run.
func changedFromOutside(records []*fault.Record) bool {
	h := newHistory(records)
	for _, all := range h.byObject {
		if _, unseen := h.rivals(all[0]); unseen && !keptByTheServer.MatchString(all[0].Qualified()) {
			return true
		}
	}
	return false
}

// testWriteBefore returns the last write of the test's before that time, among records.
func testWriteBefore(records []*fault.Record, at time.Time) *fault.Occurrence {
	for _, r := range slices.Backward(records) {
		if r.Caller == fault.ByTest && !r.Reads() && r.Start.Before(at) {
			return &fault.Occurrence{Path: r.Path(), N: r.N}
		}
	}
	return nil
}

// findPaths returns the paths in the controls' traces, in the order of first use.
func findPaths(controls [][]*fault.Record, siteOf func([]fault.Frame) string) []*path {
	var paths []*path
	byKey := map[string]*path{}
	for _, records := range controls {
		h, seen := newHistory(records), map[fault.Occurrence]bool{}
		names := map[*path]string{}
		for _, w := range h.records {
			if w.Caller != fault.ByTest || w.Lock == "" || len(w.Frames) == 0 {
				continue
			}
			p := byKey[w.Path()]
			if p == nil {
				p = &path{key: w.Path(), frames: w.Frames, write: w, gap: math.MaxInt64, expectsConflict: true, names: map[string]bool{}}
				byKey[p.key], paths = p, append(paths, p)
			}
			p.last, p.expectsConflict = max(p.last, w.N), p.expectsConflict && w.Code == http.StatusConflict
			if o := (fault.Occurrence{Path: p.key, N: w.N}); !seen[o] {
				seen[o], names[p] = true, names[p]+"/"+w.Name
				p.learn(h, w, siteOf)
			}
		}
		for p, all := range names {
			p.names[all] = true
			p.controls++
		}
	}
	return paths
}

func (p *path) learn(h *history, w *fault.Record, siteOf func([]fault.Frame) string) {
	rivals, unseen := h.rivals(w)
	if unseen {
		p.rivals = add(p.rivals, outside)
	}
	var before *fault.Record
	gap := time.Duration(math.MaxInt64)
	if unseen {
		gap = time.Hour
	}
	for _, r := range rivals {
		p.rivals = add(p.rivals, siteOf(r.Frames))
		// A write that follows the test's may be only its consequence.
		if r.Start.Before(w.End) {
			before, gap = r, min(gap, w.Start.Sub(r.Start).Abs())
		} else {
			gap = min(gap, time.Hour+r.Start.Sub(w.End))
		}
	}
	if gap >= p.gap {
		return
	}
	p.write, p.in, p.gap, p.near = w, h, gap, nil
	p.far = testWriteBefore(h.byObject[h.objectOf[w]], w.Start)
	if before != nil {
		p.near = testWriteBefore(h.records, slices.MinFunc([]time.Time{before.Start, w.Start}, time.Time.Compare))
	}
}

func add(set []string, item string) []string {
	if i, found := slices.BinarySearch(set, item); !found {
		return slices.Insert(set, i, item)
	}
	return set
}

func (p *path) force() fault.Target {
	return fault.Target{Occurrence: fault.Occurrence{Path: p.key, N: p.write.N}, Mode: fault.Force}
}

// races returns the ways of letting the rival win, likeliest first. Each also holds
// the test's write, and the last does only that.
func (p *path) races() []fault.Target {
	plain := p.force()
	plain.Mode, plain.Tries = fault.Race, min(3, p.last-plain.N+1)
	var ways []fault.Target
	for _, after := range []*fault.Occurrence{p.near, p.far} {
		if after != nil && (len(ways) == 0 || *ways[0].After != *after) {
			way := plain
			way.After, way.Resource = after, p.write.Qualified()
			if p.controls > 1 && len(p.names) == 1 { // So it isn't generated.
				way.Name = p.write.Name
			}
			ways = append(ways, way)
		}
	}
	return append(ways, plain)
}
