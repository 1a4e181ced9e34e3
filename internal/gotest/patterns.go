package gotest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// patternUse is what one pattern on the command line has matched.
type patternUse struct {
	tested bool // a package with tests
	tagged bool // a package whose test files are all excluded by build constraints
}

var matchedNothing = regexp.MustCompile(`(?m)^go: warning: "(.*)" matched no packages`)

const passTags = "pass the tests' build tags with --tags"

func unmatchedGap(pattern string) string {
	return pattern + " matched no package: correct it, or " + passTags
}

// explainPatterns names in a listing what was asked for and has no tests. warnings are go list's.
func (l *Listing) explainPatterns(uses map[string]patternUse, warnings string) {
	for _, match := range matchedNothing.FindAllStringSubmatch(warnings, -1) {
		l.Gaps = append(l.Gaps, unmatchedGap(match[1]))
	}
	var untested []string
	for _, pattern := range slices.Sorted(maps.Keys(uses)) {
		switch use := uses[pattern]; {
		case use.tested:
		case use.tagged:
			l.Gaps = append(l.Gaps, fmt.Sprintf("%s matched no tests: %s", pattern, passTags))
		default:
			untested = append(untested, pattern)
		}
	}
	if len(untested) > 0 {
		l.Notes = append(l.Notes, "no test files in "+strings.Join(untested, ", "))
	}
}
