// Package textdiff compares texts line by line.
package textdiff

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Unified returns the change of a file as git apply takes it, or "" if there is none.
func Unified(name, before, after string) string {
	return udiff.Unified("a/"+name, "b/"+name, before, after)
}

// Change replaces the lines From to To of the old text, counted from 0 and without To, by Added new ones.
type Change struct{ From, To, Added int }

// Changes compares two lists of lines.
func Changes(before, after []string) (changes []Change) {
	old := strings.Join(append(before, ""), "\n")
	for _, e := range udiff.Lines(old, strings.Join(append(after, ""), "\n")) {
		changes = append(changes, Change{strings.Count(old[:e.Start], "\n"), strings.Count(old[:e.End], "\n"), strings.Count(e.New, "\n")})
	}
	return changes
}
