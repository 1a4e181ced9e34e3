package flakekit_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	indentation = regexp.MustCompile(`(?m)^\t+`)
	goBlock     = regexp.MustCompile("(?s)```go\n(.*?)```")
	localLink   = regexp.MustCompile(`\]\(([^):#]+)[#)]`)
)

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return indentation.ReplaceAllString(string(data), "")
}

func pages() []string {
	docs, _ := filepath.Glob("docs/*.md")
	return append(docs, "README.md", "CONTRIBUTING.md")
}

// All Go in the docs is quoted from the examples, which are compiled.
func TestDocsQuoteRealCode(t *testing.T) {
	var code strings.Builder
	if err := filepath.WalkDir("examples", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") {
			code.WriteString(read(t, path))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	blocks := 0
	for _, page := range pages() {
		for _, block := range goBlock.FindAllStringSubmatch(read(t, page), -1) {
			if blocks++; !strings.Contains(code.String(), block[1]) {
				t.Errorf("%s has Go that no example has:\n%s", page, block[1])
			}
		}
	}
	if blocks == 0 {
		t.Error("no page has any Go")
	}
}

func TestDocsLinkToFilesThatExist(t *testing.T) {
	for _, page := range pages() {
		for _, link := range localLink.FindAllStringSubmatch(goBlock.ReplaceAllString(read(t, page), ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
