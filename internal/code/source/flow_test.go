package source

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/run/gotest"
)

const checks = `package shop

func TestShop(t *testing.T) {
	began := time.Now()
	sum := till.Sum() // reads
	till.Close() // acts
	took := time.Since(began)
	t.Log(took)
	if sum != 3 {
		t.Error("the sum") // sum
	}
	slow := took > time.Second
	if slow {
		t.Error("too slow") // slow
	}
}
`

func TestWhatACheckGoesBy(t *testing.T) {
	g := NewWithT(t)
	code := New(&gotest.Module{Edits: map[string]string{"shop_test.go": checks}})
	at := func(mark string) string {
		return fmt.Sprint("shop_test.go:", strings.Count(checks[:strings.Index(checks, "// "+mark)], "\n")+1)
	}
	g.Expect(code.MeasuresTime(at("slow"))).To(BeTrue())
	g.Expect(code.MeasuresTime(at("sum"))).To(BeFalse(), "to log a time is not to check it")
	g.Expect(code.Feeds(at("reads"), at("sum"))).To(BeTrue())
	g.Expect(code.Feeds(at("acts"), at("sum"))).To(BeFalse())
}
