package report

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
)

// decoration is colour, and the testing package's marks on its own lines and on errors.
var decoration = regexp.MustCompile("\x1b\\[[0-9;]*m|[\x16\x0f]")

// Plain makes text safe for a terminal and for a CI log: it can neither move the
// cursor nor be read as a workflow command. Newlines and tabs stay.
func Plain(text string) string {
	var b strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(text, "##[", "## [")) {
		if strings.HasPrefix(strings.TrimSpace(line), "::") {
			line = strings.Replace(line, "::", ": :", 1)
		}
		for _, r := range line {
			if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
				b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
			} else {
				b.WriteRune(r)
			}
		}
	}
	return b.String()
}

func oneLine(text string) string { return Plain(strings.ReplaceAll(text, "\n", `\n`)) }

// PlainWriter passes a suite's output on through Plain, a line at a time.
type PlainWriter struct {
	w    io.Writer
	line []byte
}

// NewPlainWriter returns a writer to w. Call Flush at the end.
func NewPlainWriter(w io.Writer) *PlainWriter { return &PlainWriter{w: w} }

func (p *PlainWriter) Write(data []byte) (int, error) {
	const longest = 64 << 10
	for part := range bytes.Lines(data) {
		p.line = append(p.line, part...)
		if part[len(part)-1] == '\n' || len(p.line) > longest {
			p.Flush()
		}
	}
	return len(data), nil
}

// Flush ends the current line.
func (p *PlainWriter) Flush() {
	if len(p.line) > 0 {
		fmt.Fprintln(p.w, Plain(decoration.ReplaceAllString(strings.TrimRight(string(p.line), "\r\n"), "")))
		p.line = p.line[:0]
	}
}
