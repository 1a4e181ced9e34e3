package hunt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
)

// nearby is how many lines from a write a fix for it may reach.
const nearby = 20

// recipe is stored with a finding, for replaying it.
type recipe struct {
	Target fault.Target `json:"target"`
	Part   string       `json:"part,omitempty"`
	// Files are those that Target names. While they are the same Target holds, and
	// afterwards they show where its line went.
	Files checksums `json:"files"`

	// The write is at Site, and is the Nth through which Test changes Resource.
	Site     string `json:"site"`
	Test     string `json:"test"`
	Resource string `json:"resource"`
	Nth      int    `json:"nth"`
	// Repeat counts the times that Test had been through it before, as in a table.
	Repeat int `json:"repeat"`
}

func newRecipe(src source, o outcome) recipe {
	r := recipe{Target: o.target, Part: o.trace.part, Site: src.site(o.write.Frames), Test: o.test, Resource: written(o.write)}
	writes := r.writesIn(o.trace)
	if r.Nth = slices.IndexFunc(writes, func(w *fault.Record) bool { return w.Path() == o.target.Path }); r.Nth >= 0 {
		r.Repeat = o.write.N - writes[r.Nth].N
	}
	paths := []string{o.target.Path}
	if o.target.After != nil {
		paths = append(paths, o.target.After.Path)
	}
	r.Files = src.checksumsOf(paths...)
	return r
}

func written(w *fault.Record) string { return strings.TrimSuffix(w.Qualified()+"/"+w.Subresource, "/") }

// writesIn returns the first write of each path through which the recipe's test
// changes its resource.
func (r recipe) writesIn(t *trace) (writes []*fault.Record) {
	for _, w := range t.records {
		if w.Caller == fault.ByTest && (w.Modifies() || w.Lock != "") && len(w.Frames) > 0 && written(w) == r.Resource && testOf(t, w) == r.Test &&
			!slices.ContainsFunc(writes, func(seen *fault.Record) bool { return seen.Path() == w.Path() }) {
			writes = append(writes, w)
		}
	}
	return writes
}

// follow returns what an old file:line has become, or "" if it was changed, and
// the new lines close by.
func (r recipe) follow(src source, location string) (same string, near []string) {
	file, line := gotest.SplitLocation(location)
	diff := difflib.NewMatcherWithJunk(strings.Fields(r.Files[file]), strings.Fields(src.checksums(file)), false, nil)
	for _, op := range diff.GetOpCodes() {
		if op.Tag == 'e' && op.I1 < line && line <= op.I2 {
			same = fmt.Sprint(file, ":", line-op.I1+op.J1)
		}
		for j := op.J1; op.Tag != 'e' && op.I1-nearby < line && line <= op.I2+nearby && j < op.J2; j++ {
			near = append(near, fmt.Sprint(file, ":", j+1))
		}
	}
	return same, near
}

// find returns the write after an edit. It returns nil if it can't be sure, since
// taking another write could pass a race off as fixed.
func (r recipe) find(src source, t *trace) *fault.Record {
	var lines, rewritten []string
	for location := range strings.SplitSeq(r.Target.Path, " < ") {
		same, near := r.follow(src, location)
		if same == "" && len(near) == 0 {
			return nil // It was deleted.
		}
		if same != "" {
			lines = append(lines, same)
		} else {
			rewritten = append(rewritten, near...)
		}
	}
	// It goes through every line of its path that is left, and through a new one in
	// place of any that isn't. Wrapping it in a retry only adds lines.
	writes := r.writesIn(t)
	candidates := slices.DeleteFunc(slices.Clone(writes), func(w *fault.Record) bool {
		through := func(line string) bool {
			return slices.ContainsFunc(w.Frames, func(f fault.Frame) bool { return f.At == line })
		}
		return slices.ContainsFunc(lines, func(line string) bool { return !through(line) }) || rewritten != nil && !slices.ContainsFunc(rewritten, through)
	})
	switch {
	case r.Nth >= 0 && r.Nth < len(writes) && slices.Contains(candidates, writes[r.Nth]):
		return writes[r.Nth]
	case len(candidates) == 1 && rewritten == nil:
		return candidates[0]
	}
	return nil
}
