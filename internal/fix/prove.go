package fix

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/run/gotest"
)

// mostPackages bounds those whose tests are run to prove a patch in a helper that they share.
const mostPackages = 8

// prove runs a proof in each package that a candidate bears on, and says what they have shown. text is the
// candidate's file with the patch.
func (x *fixer) prove(ctx context.Context, t task, c candidate, text string) (proved string, err error) {
	packages, err := x.packagesAround(ctx, t, c)
	if err != nil {
		return "", err
	}
	var before map[string]string
	if len(x.edits()) > 0 {
		before = x.edits()
	}
	after := x.edits()
	after[c.file] = text
	f := x.files[c.file]
	old, patched := placesOf(c.file, f.original, f.current, text, c.about)
	var all shown
	for _, pkg := range packages {
		p := &proof{bench: x.bench, old: version{pkg.Edited(before), old}, patched: version{pkg.Edited(after), patched}, restores: c.restores}
		if t.finding != nil && t.finding.Package.ImportPath == pkg.ImportPath {
			p.finding = t.finding
		}
		underFault, err := x.runProof(ctx, p, c)
		if err != nil {
			return "", err
		}
		all.add(p, underFault)
	}
	if all.compared == 0 {
		return "", fmt.Errorf("%w: no test sends a request from those lines to an API server", errNoReference)
	}
	return all.describe(c), nil
}

// edits returns the texts of the files that have been patched so far.
func (x *fixer) edits() map[string]string {
	texts := map[string]string{}
	for name, f := range x.files {
		if f.current != f.original {
			texts[name] = f.current
		}
	}
	return texts
}

// runProof runs only the patch's own test or container, if that is all that shares anything with it, and passes
// that way. A hunt that has run the whole package each time shows that this is quick, or needed.
func (x *fixer) runProof(ctx context.Context, p *proof, c candidate) (underFault string, err error) {
	whole := unfocused(x.campaign.Args)
	if flag := enclosure(c); flag != "" && (p.finding == nil || !slices.Equal(p.finding.Args, whole)) {
		*p = p.within(append(slices.Clone(whole), flag))
		underFault, err = p.run(ctx)
		if !errors.Is(err, errTooNarrow) {
			return underFault, err
		}
	}
	*p = p.within(whole)
	return p.run(ctx)
}

// packagesAround returns those whose tests may run a candidate's lines. It refuses if one of them can't be run.
func (x *fixer) packagesAround(ctx context.Context, t task, c candidate) (packages []*gotest.Package, err error) {
	users, err := usersOf(x.module, c)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(c.file, "_test.go") {
		users = append(users, c.file)
	}
	if t.finding != nil {
		packages = append(packages, t.finding.Package)
	}
	for _, user := range users {
		dir := filepath.Join(x.module.Dir, path.Dir(user))
		i := slices.IndexFunc(packages, func(p *gotest.Package) bool { return p.Dir == dir })
		if i < 0 {
			pkg, err := x.packageIn(ctx, dir)
			if err != nil {
				return nil, fmt.Errorf("%w: %s uses that code too, and %w", errNoReference, user, err)
			}
			i, packages = len(packages), append(packages, pkg)
		}
		switch {
		case !slices.Contains(packages[i].TestFiles, path.Base(user)):
			return nil, fmt.Errorf("%w: %s uses that code too, and build constraints leave it out", errNoReference, user)
		case len(packages) > mostPackages:
			return nil, fmt.Errorf("%w: the tests of over %d packages use that code", errNoReference, mostPackages)
		}
	}
	return packages, nil
}

// packageIn lists a folder's package. One that the user hasn't named is run only if it starts its own servers:
// an end-to-end suite may build images or create a cluster.
func (x *fixer) packageIn(ctx context.Context, dir string) (*gotest.Package, error) {
	listing, err := gotest.List(ctx, gotest.Options{Dir: x.module.Dir, Tags: x.campaign.Tags, Race: x.campaign.Race}, []string{dir})
	if err != nil {
		return nil, errors.New("the go command doesn't list its package: it may need other build tags")
	}
	pkg := listing.Packages[0]
	if !pkg.Envtest && !slices.Contains(x.named, pkg.ImportPath) {
		return nil, errors.New("may need a cluster, so it is run only if its package is named too")
	}
	return pkg, nil
}

// shown is what the proofs of one patch have come to.
type shown struct {
	passed, compared int
	// partly says that the old code passed too seldom for all of its writes to be compared.
	partly bool
	// sends says that the tests send requests to a server.
	sends          bool
	failing, fault []string
}

func (s *shown) add(p *proof, underFault string) {
	s.passed += p.counted
	s.compared += len(p.meanings)
	s.sends = s.sends || len(p.plain.Requests()) > 0
	for _, m := range p.meanings {
		s.partly = s.partly || len(passing(m.old)) < leastSamples
	}
	s.failing = append(s.failing, slices.Sorted(maps.Keys(p.failures))...)
	if underFault != "" && !slices.Contains(s.fault, underFault) {
		s.fault = append(s.fault, underFault)
	}
}

func (s shown) describe(c candidate) string {
	stores := "Its writes store what they did before"
	if c.restores {
		stores = "The change that was lost lands once"
	}
	if s.partly {
		stores += ", as far as the old code gets"
	}
	passes := fmt.Sprintf("the %d tests around it pass", s.passed)
	if s.passed == 1 {
		passes = "its test passes"
	}
	text := strings.Join(append([]string{stores, passes}, s.fault...), "; ")
	if !s.sends {
		text = "With it, " + strings.Join(append([]string{passes}, s.fault...), "; ")
	}
	if len(s.failing) > 0 {
		text += fmt.Sprintf(". With the patch or without, these fail: %q", s.failing)
	}
	return text
}
