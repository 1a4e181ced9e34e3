// Each run of this suite ends in another way, by the number in $RUN.
package ginkgo1_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo"
)

var run, _ = strconv.Atoi(filepath.Base(os.Getenv("RUN")))

func TestSuite(t *testing.T) { RunSpecs(t, "suite") }

var _ = BeforeSuite(func() {
	if run == 4 {
		Fail("no set-up")
	}
})

var _ = AfterSuite(func() {
	if run == 5 {
		Fail("no clean-up")
	}
})

var _ = Describe("thing", func() {
	attempts := 0
	It("fails", func() {
		fmt.Println("------------------------------\n• Failure [0.000 seconds]\n[Fail] thing [It] is made up")
		if run == 2 || run == 7 {
			Fail("broken")
		}
	})
	It("panics", func() {
		if run == 3 {
			var m map[int]int
			m[0] = 1
		}
	})
	It("retries", func() {
		if attempts++; run == 6 && attempts == 1 {
			Fail("first try")
		}
	})
	It("crashes", func() {
		if run == 7 {
			go func() { panic("from a goroutine") }()
			time.Sleep(time.Hour)
		}
		if os.Getenv("HANG") != "" {
			time.Sleep(time.Hour)
		}
	})
	It("skips", func() {
		if run != 1 {
			Skip("not today")
		}
	})
	PIt("is pending", func() {})
	It("has a twin", func() {})
	It("has a twin", func() {
		if _, err := os.Stat("suite_test.go"); err != nil {
			Fail("run in the wrong folder")
		}
	})
})
