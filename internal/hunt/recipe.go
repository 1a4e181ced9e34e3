package hunt

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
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
	// Files has a checksum of each line of the files that Target names. While they
	// are the same Target holds, and afterwards they show where its line went.
	Files map[string]string `json:"files"`

	// The write is at Site, and is the Nth through which Test changes Resource.
	Site     string `json:"site"`
	Test     string `json:"test"`
	Resource string `json:"resource"`
	Nth      int    `json:"nth"`
}

func newRecipe(src source, o outcome) recipe {
	r := recipe{Target: o.target, Files: map[string]string{}, Site: src.site(o.write.Frames), Test: o.test, Resource: written(o.write)}
	r.Nth = slices.IndexFunc(r.writesIn(o.trace), func(w *fault.Record) bool { return w.Path() == o.target.Path })
	paths := o.target.Path
	if o.target.After != nil {
		paths += " < " + o.target.After.Path
	}
	for location := range strings.SplitSeq(paths, " < ") {
		file, _ := gotest.SplitLocation(location)
		r.Files[file] = src.checksums(file)
	}
	return r
}

// checksums ignores indentation, which wrapping a line in a retry changes.
func (s source) checksums(file string) string {
	data, _ := os.ReadFile(filepath.Join(s.Dir, file)) // A file that is gone has no lines.
	var sums strings.Builder
	for line := range strings.Lines(string(data)) {
		fmt.Fprintf(&sums, "%06x ", crc32.ChecksumIEEE([]byte(strings.TrimSpace(line)))>>8)
	}
	return sums.String()
}

func (r recipe) edited(src source) bool {
	for file, sums := range r.Files {
		if src.checksums(file) != sums {
			return true
		}
	}
	return false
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

// find returns the write after an edit: the one on the line that the site has
// become, or else on a new line close by. It returns nil if it can't be sure, since
// taking another write could pass a race off as fixed.
func (r recipe) find(src source, t *trace) *fault.Record {
	file, line := gotest.SplitLocation(r.Site)
	same, near := map[int]bool{}, map[int]bool{}
	diff := difflib.NewMatcherWithJunk(strings.Fields(r.Files[file]), strings.Fields(src.checksums(file)), false, nil)
	for _, op := range diff.GetOpCodes() {
		if op.Tag == 'e' && op.I1 < line && line <= op.I2 {
			same[line-op.I1+op.J1] = true
		}
		for j := op.J1; op.Tag != 'e' && op.I1-nearby < line && line <= op.I2+nearby && j < op.J2; j++ {
			near[j+1] = true
		}
	}
	writes := r.writesIn(t)
	for _, lines := range []map[int]bool{same, near} {
		candidates := slices.DeleteFunc(slices.Clone(writes), func(w *fault.Record) bool {
			return !slices.ContainsFunc(w.Frames, func(f fault.Frame) bool {
				in, at := gotest.SplitLocation(f.At)
				return in == file && lines[at]
			})
		})
		if r.Nth >= 0 && r.Nth < len(writes) && slices.Contains(candidates, writes[r.Nth]) {
			return writes[r.Nth]
		}
		if len(candidates) == 1 && len(same) > 0 {
			return candidates[0]
		}
	}
	return nil
}
