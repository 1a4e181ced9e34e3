package aim

import (
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/source"
)

// Choose returns the scope that runs some blocks of a package's folder, and a function that reports whether a
// test belongs to the blocks.
func (c *Checkout) Choose(dir string, blocks []source.Block) (Scope, func(test string) bool) {
	var targets []*Target
	var patterns, functions []string
	for _, b := range blocks {
		t := &Target{}
		t.nameBlock(b)
		targets = append(targets, t)
		if b.Spec {
			patterns = append(patterns, t.pattern)
		} else if !slices.Contains(functions, regexp.QuoteMeta(b.Texts[0])) {
			functions = append(functions, regexp.QuoteMeta(b.Texts[0]))
		}
	}
	var scope Scope
	hosts := c.hosts(dir)
	if patterns != nil {
		scope.Flags = []string{"-ginkgo.focus=" + strings.Join(patterns, "|")}
		functions = append(functions, hosts...)
	}
	if patterns == nil || hosts != nil {
		scope.Flags = append(scope.Flags, run(functions...)...)
	}
	return scope, func(test string) bool {
		return slices.ContainsFunc(targets, func(t *Target) bool { return t.Names(test) })
	}
}

// hosts returns the Go tests of a folder that are seen to run a Ginkgo suite.
func (c *Checkout) hosts(dir string) (names []string) {
	for _, file := range c.testFiles(dir) {
		for _, b := range c.code.Blocks(file) {
			if b.Host {
				names = append(names, b.Texts[0])
			}
		}
	}
	return names
}

// run returns the flag that chooses the named top-level tests, or nil if there are no names.
func run(names ...string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{"-test.run=^(" + strings.Join(names, "|") + ")$"}
}
