package cilog

import (
	"bufio"
	"errors"
	"io"
	"regexp"
	"strings"
)

// eachLine passes on the first MaxLine bytes of every line.
func eachLine(r *bufio.Reader, take func(line string)) error {
	for continued := false; ; {
		part, more, err := r.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !continued {
			take(string(part))
		}
		continued = more
	}
}

var (
	// gh writes the escape character as ^[, and XML can't hold it.
	colour = regexp.MustCompile(`(\x1b|\^\[|\x{FFFD})\[[0-9;]*[mK]`)
	// gh run view puts the job and the step before the runner's time.
	stamp = regexp.MustCompile(`^([^\t]*\t[^\t]*\t)?\x{FEFF}?\[?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z\]?( |$)`)
)

// bare takes off a line what the CI system, the terminal or a bug report has put around it.
func bare(line string) string {
	if head := line[:min(len(line), 300)]; strings.Contains(head, "Z ") || strings.Contains(head, "Z] ") || strings.HasSuffix(head, "Z") {
		line = line[len(stamp.FindString(head)):]
	}
	if strings.Contains(line, "\x1b[") || strings.Contains(line, "^[[") || strings.Contains(line, "\uFFFD[") {
		line = colour.ReplaceAllString(line, "")
	}
	// The control characters are the marks of go test -json, which our own logs keep.
	for _, prefix := range []string{"> ", "##[error]", "\x16", "\x0f"} {
		line = strings.TrimPrefix(line, prefix)
	}
	if line == ">" {
		return ""
	}
	return strings.TrimRight(line, " \t\r\x0e")
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// A path may have spaces, and a frame of a stack has an offset after it.
var locationLine = regexp.MustCompile(`^(\S.*\.go:\d+)(?: \+0x[0-9a-f]+.*| @ [\d/]+ [\d:.]+)?$`)

// locationIn returns the file:line that is all of a line's text, or "".
func locationIn(text string) string {
	if len(text) > maxName || !strings.Contains(text, ".go:") {
		return ""
	}
	match := locationLine.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	// A sentence may end in one too.
	absolute := text[0] == '/' || strings.HasPrefix(text[1:], ":/") || strings.HasPrefix(text[1:], `:\`)
	if strings.Contains(match[1], " ") && !absolute {
		return ""
	}
	return match[1]
}
