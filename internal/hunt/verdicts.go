package hunt

import (
	"cmp"
	"fmt"
	slashes "path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/outdir"
	"github.com/flakekit/flakekit/internal/sandbox"
	"github.com/flakekit/flakekit/stress"
)

// verdict is the ruling on a path, and where that is.
type verdict struct {
	ruling
	pkg  *gotest.Package
	path *path
	site string
}

// A site takes the gravest verdict among its paths.
var gravity = []stress.SiteVerdict{stress.Racy, stress.Undecided, stress.Unguarded, stress.Sound, stress.NoRival, stress.Ignored}

func (h *hunter) record(pkg *gotest.Package, p *path, r ruling) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.verdicts, func(v *verdict) bool { return v.path == p })
	if i < 0 {
		h.verdicts = append(h.verdicts, &verdict{r, pkg, p, source{pkg.Module}.site(p.frames)})
		return
	}
	if h.verdicts[i].ruling = r; len(p.rivals) > 0 && r.reason != "" || r.proof != nil {
		fmt.Fprintf(h.Log, "%-9s %s: %s\n", r.verdict, h.verdicts[i].site, r.reason)
	}
}

func compareSites(a, b string) int {
	fileA, lineA := gotest.SplitLocation(a)
	fileB, lineB := gotest.SplitLocation(b)
	return cmp.Or(strings.Compare(fileA, fileB), lineA-lineB)
}

// conclude turns the paths' rulings into the report's sites and findings.
func (h *hunter) conclude() {
	r := h.report
	slices.SortStableFunc(h.verdicts, func(a, b *verdict) int {
		return cmp.Or(strings.Compare(a.pkg.Module.Path, b.pkg.Module.Path), compareSites(a.site, b.site),
			slices.Index(gravity, a.verdict)-slices.Index(gravity, b.verdict))
	})
	undecided := 0
	for rest := h.verdicts; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(v *verdict) bool { return v.site != rest[0].site || v.pkg.Module != rest[0].pkg.Module })
		if n < 0 {
			n = len(rest)
		}
		if h.addSite(rest[:n]); rest[0].verdict == stress.Undecided {
			undecided++
		}
		rest = rest[n:]
	}
	if undecided > 0 {
		r.Gaps = append(r.Gaps, fmt.Sprintf("sites undecided: %d", undecided))
	}
	if r.FailedRuns > 0 && slices.ContainsFunc(r.Tests, func(t stress.Test) bool { return t.Failures == t.Runs && len(t.Kinds) > 0 }) {
		r.Notes = append(r.Notes, "some tests failed in every control, so any writes behind those failures were not seen")
	}
	r.Hunt.Trials = int(h.trials.Load())
	for i := range r.Hunt.Trials {
		folder := slashes.Join(outdir.Runs, fmt.Sprintf("trial-%04d", i+1))
		if !h.KeepLogs && !slices.ContainsFunc(r.Findings, func(f stress.Finding) bool { return slashes.Dir(f.Log) == folder }) {
			_ = sandbox.Remove(filepath.Join(h.Out, folder))
		}
	}
}

// addSite takes the verdicts of one line's paths, gravest first.
func (h *hunter) addSite(paths []*verdict) {
	r, worst := h.report, paths[0]
	site := stress.Site{Package: worst.pkg.ImportPath, Site: worst.site, Verdict: worst.verdict, Reason: worst.reason, Rivals: []string{}}
	var callers []string
	for _, v := range paths {
		for _, rival := range v.path.rivals {
			site.Rivals = add(site.Rivals, rival)
		}
		if caller := (source{v.pkg.Module}).caller(v.path.frames); caller != "" && (v.proof != nil || slices.Index(gravity, v.verdict) < slices.Index(gravity, stress.Sound)) {
			callers = add(callers, caller)
		}
	}
	r.Hunt.Sites = append(r.Hunt.Sites, site)
	if i := slices.IndexFunc(paths, func(v *verdict) bool { return v.proof != nil }); i >= 0 {
		f := newFinding(paths[i].pkg, paths[i].path, paths[i].ruling)
		f.ID, f.Callers = "c"+strconv.Itoa(len(r.Findings)+1), callers
		r.Findings = append(r.Findings, f)
	}
}
