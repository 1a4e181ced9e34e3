package hunt

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/aim"
	"github.com/flakekit/flakekit/internal/changed"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/source"
	"github.com/flakekit/flakekit/stress"
)

// mostTold is how many of the chosen tests the log names.
const mostTold = 20

// choose makes a search for each package that has something to hunt, and says what it chose. The
// packages in whole run all their tests, even if only some are hunted.
func (h *hunter) choose(ctx context.Context, packages []*gotest.Package, whole []string) (chosen []stress.Chosen, err error) {
	h.searches = nil
	for _, pkg := range packages {
		s := newSearch(h.config, pkg)
		if h.diff != nil {
			choice := h.diff.Choose(ctx, pkg)
			if choice.None() {
				continue
			}
			chosen = append(chosen, describeChoice(pkg, choice)...)
			if err := s.narrow(choice); err != nil {
				return nil, err
			}
		}
		// A second filter would widen the user's, or replace it.
		if slices.Contains(whole, pkg.ImportPath) || slices.ContainsFunc(h.config.Args, isFilter) {
			s.scope = aim.Scope{}
		}
		h.searches = append(h.searches, s)
	}
	return chosen, nil
}

func isFilter(arg string) bool {
	name := strings.TrimLeft(arg, "-")
	return strings.HasPrefix(name, "test.run") || strings.HasPrefix(name, "ginkgo.focus")
}

func (s *search) narrow(choice changed.Choice) error {
	if choice.Whole != "" {
		return nil
	}
	checkout, err := aim.NewCheckout(s.pkg.Module, nil)
	if err != nil {
		return err
	}
	var blocks []source.Block
	for _, b := range choice.Blocks {
		blocks = append(blocks, b.Block)
	}
	dir, err := filepath.Rel(s.pkg.Module.Dir, s.pkg.Dir)
	s.scope, s.chosen = checkout.Choose(filepath.ToSlash(dir), blocks)
	if len(blocks) > mostInPart {
		s.scope = aim.Scope{}
	}
	return err
}

func describeChoice(pkg *gotest.Package, choice changed.Choice) (chosen []stress.Chosen) {
	if choice.Whole != "" {
		return []stress.Chosen{{Package: pkg.ImportPath, Why: choice.Whole}}
	}
	for _, b := range choice.Blocks {
		texts := slices.Clone(b.Texts)
		for i, text := range texts {
			if text == "" {
				texts[i] = "…"
			}
		}
		separator := "/"
		if b.Spec {
			separator = " "
		}
		chosen = append(chosen, stress.Chosen{Package: pkg.ImportPath, Test: strings.Join(texts, separator), Why: b.Why})
	}
	return chosen
}

func (h *hunter) tell(chosen []stress.Chosen) {
	for _, c := range chosen[:min(len(chosen), mostTold)] {
		fmt.Fprintln(h.config.Log, "chosen   ", c)
	}
	if len(chosen) > mostTold {
		fmt.Fprintf(h.config.Log, "chosen    and %d more\n", len(chosen)-mostTold)
	}
}

// leaning returns the packages whose chosen tests can't be run by themselves: none ran, or one failed in every control.
func (h *hunter) leaning() (packages []string) {
	for _, s := range h.searches {
		tests := s.history.Tests()
		ran := slices.ContainsFunc(tests, func(test string) bool { return test != "" && s.chosen != nil && s.chosen(test) })
		if s.scope.Flags != nil && (!ran || slices.ContainsFunc(tests, s.history.AlwaysFails)) {
			packages = append(packages, s.pkg.ImportPath)
		}
	}
	return packages
}
