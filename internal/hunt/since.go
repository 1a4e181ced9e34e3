package hunt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/aim"
	"github.com/flakekit/flakekit/internal/code/changed"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// mostTold bounds a list of tests or files in the log, the gaps or an error.
const mostTold = 20

// choose puts into the state what a diff bears on.
func (h *hunter) choose(ctx context.Context, diff *changed.Diff, packages []*gotest.Package) {
	chooser := diff.Chooser(h.config.setting())
	h.state.Since = diff.Base
	h.state.Choices = map[string]changed.Choice{}
	compilers := map[string]*gotest.Package{} // by folder
	var compiled []string
	for _, pkg := range packages {
		choice := chooser.Choose(ctx, pkg)
		for _, dir := range choice.Compiles {
			compilers[dir] = pkg
		}
		if !choice.None() {
			h.state.Choices[pkg.ImportPath] = choice
			h.state.Chosen = append(h.state.Chosen, describeChoice(pkg, choice)...)
			compiled = append(compiled, choice.Compiles...)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(compilers)) {
		if !slices.Contains(compiled, dir) {
			h.toBuild = append(h.toBuild, compilers[dir])
		}
	}
	h.state.Unbuilt = chooser.Unbuilt(ctx, h.listing.Packages, h.config.Dir, h.config.Packages)
}

// newSearches makes a search for each package that has something to hunt.
func (h *hunter) newSearches(packages []*gotest.Package) {
	h.searches = nil
	for _, pkg := range packages {
		choice := h.state.Choices[pkg.ImportPath]
		if h.config.Since != "" && choice.None() || slices.ContainsFunc(h.state.Unstartable, func(u unstartable) bool { return u.Package == pkg.ImportPath }) {
			continue
		}
		s := newSearch(h.config, pkg)
		s.choice = choice
		if !choice.None() && choice.Whole == "" {
			s.narrow(choice)
		}
		// A second filter would widen the user's, or replace it.
		if slices.Contains(h.state.Whole, pkg.ImportPath) || slices.ContainsFunc(h.config.Args, isFilter) {
			s.scope = aim.Scope{}
		}
		h.searches = append(h.searches, s)
	}
}

func isFilter(arg string) bool {
	name := strings.TrimLeft(arg, "-")
	return strings.HasPrefix(name, "test.run") || strings.HasPrefix(name, "ginkgo.focus")
}

func (s *search) narrow(choice changed.Choice) {
	var blocks []source.Block
	var names []*regexp.Regexp
	for _, b := range choice.Blocks {
		blocks = append(blocks, b.Block)
		names = append(names, aim.NamesOf(b.Block))
	}
	s.chosen = func(test string) bool {
		return test != "" && slices.ContainsFunc(names, func(pattern *regexp.Regexp) bool { return pattern.MatchString(test) })
	}
	if len(blocks) <= mostInPart {
		s.scope = aim.Choose(blocks, choice.Hosts)
	}
}

func describeChoice(pkg *gotest.Package, choice changed.Choice) (chosen []result.Chosen) {
	if choice.Whole != "" {
		return []result.Chosen{{Package: pkg.ImportPath, Why: choice.Whole}}
	}
	for _, b := range choice.Blocks {
		chosen = append(chosen, result.Chosen{Package: pkg.ImportPath, Test: titleOf(b), Why: b.Why})
	}
	return chosen
}

func titleOf(b changed.Block) string {
	var texts []string
	for _, text := range b.Texts {
		texts = append(texts, cmp.Or(text, "…"))
	}
	if b.Spec {
		return strings.Join(texts, " ")
	}
	return strings.Join(texts, "/")
}

// listedFew is listed for a list that may be long.
func listedFew(items []string) string {
	if len(items) > mostTold {
		items = append(items[:mostTold:mostTold], fmt.Sprint(len(items)-mostTold, " more"))
	}
	return fault.Listed(items)
}

func (h *hunter) tell(chosen []result.Chosen) {
	for _, c := range chosen[:min(len(chosen), mostTold)] {
		fmt.Fprintln(h.config.Log, "chosen   ", c)
	}
	if len(chosen) > mostTold {
		fmt.Fprintf(h.config.Log, "chosen    and %d more\n", len(chosen)-mostTold)
	}
}

// concludeChoice is called once the first controls have shown which tests run, and which lean on which.
func (h *hunter) concludeChoice() {
	if h.config.Since == "" {
		return
	}
	for _, s := range h.searches {
		more := s.chooseLeaners()
		h.tell(more)
		h.state.Chosen = append(h.state.Chosen, more...)
		if note := s.skippedNote(); note != "" {
			h.report.Notes = append(h.report.Notes, note)
		}
	}
	h.report.Gaps = append(h.report.Gaps, h.unrun()...)
}
