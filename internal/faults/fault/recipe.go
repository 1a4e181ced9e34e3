package fault

import (
	"errors"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// RecipeForm changes with the meaning of a Recipe. Those of the first two releases have none.
const RecipeForm = 3

// Recipe is stored with a finding, for replaying it.
type Recipe struct {
	Form int `json:"form"`
	// Orders and Sequence are as in probe.Plan.
	Orders   map[string]probe.Order `json:"orders"`
	Sequence []string               `json:"sequence,omitempty"`
	Flags    []string               `json:"flags,omitempty"` // that choose a part of the suite
	// Fresh says that only new servers have shown the failure.
	Fresh bool `json:"fresh,omitempty"`
	// Count is that of the failure under the Orders, if the finding's own counts are of runs without them.
	Count experiment.Count `json:"count,omitzero"`
	// Test is the one whose outcome answers the intervention, and Location the line that fails.
	Test     string `json:"test"`
	Location string `json:"location,omitempty"`
	// Files covers the files that the orders' call paths go through, and Asserts those with the failure and the line to change.
	Files   source.Checksums `json:"files"`
	Asserts source.Checksums `json:"asserts,omitempty"`
	Write
}

// Write is the one that a fault is aimed at, if any, in terms that may outlast an edit. It is at Site, through Path,
// which is the Nth path through which its side changes Resource in its test.
type Write struct {
	Path     string `json:"path,omitempty"`
	Site     string `json:"site,omitempty"`
	Resource string `json:"resource,omitempty"`
	Nth      int    `json:"nth,omitempty"`
	// Repeat counts the times that the test had been through Path before, as in a table-driven test.
	Repeat int `json:"repeat,omitempty"`
	// Natural says that its rival has won only by chance, so a forced conflict stands in for that.
	Natural bool `json:"natural,omitempty"`
}

// Side reports whether a request is of those that a fault aims at.
type Side func(*probe.Record) bool

// Aim notes a write of a run, so that Find can find it again.
func (r *Recipe) Aim(code *source.Code, run *trace.Run, w *probe.Record, side Side) {
	r.Path, r.Site, r.Resource = w.Path(), code.SiteOf(w.Path()), written(w)
	r.Files = source.ChecksumsOf(code, r.Path)
	paths := r.writesIn(run, side)
	r.Nth = slices.IndexFunc(paths, func(writes []*probe.Record) bool { return writes[0].Path() == r.Path })
	if r.Nth >= 0 {
		r.Repeat = slices.IndexFunc(paths[r.Nth], func(other *probe.Record) bool { return other.During == w.During && other.N == w.N })
	}
}

func written(w *probe.Record) string { return strings.TrimSuffix(w.Qualified()+"/"+w.Subresource, "/") }

// writesIn returns a side's writes of the recipe's resource: by path, and without retries.
func (r Recipe) writesIn(run *trace.Run, side Side) (paths [][]*probe.Record) {
	for _, w := range run.Requests() {
		if !side(w) || len(w.Frames) == 0 || written(w) != r.Resource {
			continue
		}
		i := slices.IndexFunc(paths, func(writes []*probe.Record) bool { return writes[0].Path() == w.Path() })
		if i < 0 {
			paths = append(paths, []*probe.Record{w})
		} else if last := paths[i][len(paths[i])-1]; last.During != w.During || last.N != w.N {
			paths[i] = append(paths[i], w)
		}
	}
	return paths
}

// Find returns the writes of the recipe's path after an edit. It returns nil if it can't be
// sure, since taking another write could pass a race off as fixed.
func (r Recipe) Find(code *source.Code, run *trace.Run, side Side) []*probe.Record {
	var lines, rewritten []string
	for _, frame := range source.Frames(r.Path) {
		same, near := r.Files.Follow(code, frame.At)
		if same == "" && len(near) == 0 {
			return nil // It was deleted.
		}
		if same != "" {
			lines = append(lines, same)
		} else {
			rewritten = append(rewritten, near...)
		}
	}
	// The write must go through every line of its old path that is left, and through a new line if any was
	// rewritten. Wrapping a write in a retry only adds lines.
	fits := func(writes []*probe.Record) bool {
		through := func(line string) bool {
			return slices.ContainsFunc(writes[0].Frames, func(f call.Frame) bool { return f.At == line })
		}
		return !slices.ContainsFunc(lines, func(line string) bool { return !through(line) }) && (rewritten == nil || slices.ContainsFunc(rewritten, through))
	}
	paths := r.writesIn(run, side)
	if r.Nth >= 0 && r.Nth < len(paths) && fits(paths[r.Nth]) {
		return paths[r.Nth]
	}
	paths = slices.DeleteFunc(paths, func(writes []*probe.Record) bool { return !fits(writes) })
	if len(paths) == 1 && rewritten == nil {
		return paths[0]
	}
	return nil
}

// ErrNoRecipe is for one that lacks what its fault needs.
var ErrNoRecipe = errors.New("it has no recipe")
