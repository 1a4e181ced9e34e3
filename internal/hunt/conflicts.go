package hunt

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

const maxPaths = 2000

// candidates returns the paths that need a search, and rules on the rest.
func (h *hunter) candidates(pkg *gotest.Package, traces [][]*fault.Record) ([]*path, error) {
	src := source{pkg.Module}
	paths := findPaths(traces, src.site)
	if len(paths) > maxPaths {
		return nil, fmt.Errorf("%s writes through %d call paths, and the limit is %d: hunt a part at a time, with --run or --focus", pkg.ImportPath, len(paths), maxPaths)
	}
	// If tests failed, a path that always gets a 409 may just always lose.
	passed := !slices.ContainsFunc(h.report.Groups, func(g stress.Group) bool { return g.Package == pkg.ImportPath })
	var open []*path
	for _, p := range paths {
		h.record(pkg, p, ruling{verdict: stress.SiteUndecided, reason: "the hunt ended before its trials did"})
		reason, ignored := src.ignored(p.frames)
		if ignored && reason == "" {
			h.report.Notes = append(h.report.Notes, "the //flakekit:ignore for "+src.site(p.frames)+" doesn't count, as it gives no reason")
		}
		switch {
		case reason != "":
			h.record(pkg, p, ruling{verdict: stress.SiteIgnored, reason: reason})
		case p.expectsConflict && passed:
			h.record(pkg, p, ruling{verdict: stress.SiteSound, reason: "it gets a conflict in every run, and its test expects that"})
		default:
			open = append(open, p)
		}
	}
	if len(paths) > 0 {
		contended := slices.DeleteFunc(slices.Clone(open), func(p *path) bool { return len(p.rivals) == 0 })
		fmt.Fprintf(h.Log, "%s: call paths that write: %d, of which %d with a rival\n", pkg.ImportPath, len(paths), len(contended))
	}
	return open, nil
}

func (h *hunter) newSearch(pkg *gotest.Package, s *suite) *search {
	// One proof is enough for a helper's line.
	return &search{suite: s, strict: h.config.Strict, skip: func(p *path) bool {
		return h.hasRace(pkg, func(v *verdict) bool { return v.site == source{pkg.Module}.site(p.frames) })
	}}
}

func (h *hunter) hasRace(pkg *gotest.Package, such func(*verdict) bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.verdicts, func(v *verdict) bool {
		return v.verdict == stress.SiteRacy && v.pkg.Module == pkg.Module && such(v)
	})
}

// verdict is the ruling on a path, and where that is.
type verdict struct {
	ruling
	pkg  *gotest.Package
	path *path
	site string
}

// A site takes the gravest verdict among its paths.
var gravity = []stress.SiteVerdict{stress.SiteRacy, stress.SiteUndecided, stress.SiteUnguarded, stress.SiteSound, stress.SiteNoRival, stress.SiteIgnored}

func (h *hunter) record(pkg *gotest.Package, p *path, r ruling) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.verdicts, func(v *verdict) bool { return v.path == p })
	if i < 0 {
		h.verdicts = append(h.verdicts, &verdict{r, pkg, p, source{pkg.Module}.site(p.frames)})
		return
	}
	if h.verdicts[i].ruling = r; len(p.rivals) > 0 && r.reason != "" || r.proof != nil {
		// A helper's line comes once for each of its callers.
		where := h.verdicts[i].site
		if caller := (source{pkg.Module}).caller(p.frames); caller != "" {
			where += ", from " + caller
		}
		fmt.Fprintf(h.Log, "%-9s %s: %s\n", r.verdict, where, r.reason)
	}
}

func compareSites(a, b string) int {
	fileA, lineA := gotest.SplitLocation(a)
	fileB, lineB := gotest.SplitLocation(b)
	return cmp.Or(strings.Compare(fileA, fileB), lineA-lineB)
}

// concludeConflicts turns the paths' rulings into the report's sites and findings.
func (h *hunter) concludeConflicts() {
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
		if h.addSite(rest[:n]); rest[0].verdict == stress.SiteUndecided {
			undecided++
		}
		rest = rest[n:]
	}
	if undecided > 0 {
		r.Gaps = append(r.Gaps, fmt.Sprintf("sites undecided: %d", undecided))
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
		if caller := (source{v.pkg.Module}).caller(v.path.frames); caller != "" && (v.proof != nil || slices.Index(gravity, v.verdict) < slices.Index(gravity, stress.SiteSound)) {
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
