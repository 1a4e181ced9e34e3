package flakekit_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The page's Go is what the two suites compile.
func TestMovingGuideQuotesRealCode(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("docs/moving-to-testkit.md"), -1)
	if len(blocks) == 0 {
		t.Error("the page has no Go")
	}
	for i, block := range blocks {
		suite := "examples/kuberay-like/migration/" + []string{"before", "after"}[i%2] + "/suite_test.go"
		if !strings.Contains(read(suite), block[1]) {
			t.Errorf("%s doesn't have:\n%s", suite, block[1])
		}
	}
}
