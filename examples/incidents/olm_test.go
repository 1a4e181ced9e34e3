package incidents

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

// An installPlan upgrades a CRD. Failed is final: no later sync looks at it again.
type installPlan struct {
	crd            string
	phase, message string
	apply          func(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, upgrade func() error) error
}

func (p *installPlan) sync(ctx context.Context) {
	if p.phase != "" {
		return
	}
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: p.crd}}
	p.phase = "Complete"
	if err := p.apply(ctx, crd, func() error {
		crd.Spec.Names.Categories = append(crd.Spec.Names.Categories, "upgraded")
		return nil
	}); err != nil {
		p.phase, p.message = "Failed", err.Error()
	}
}

func naivePlan(c client.Client, name string) *installPlan {
	return &installPlan{crd: name, apply: func(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, upgrade func() error) error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(crd), crd); err != nil {
			return err
		}
		if err := upgrade(); err != nil {
			return err
		}
		return c.Update(ctx, crd)
	}}
}

func robustPlan(c client.Client, name string) *installPlan {
	return &installPlan{crd: name, apply: func(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, upgrade func() error) error {
		return testkit.Update(ctx, c, crd, upgrade, testkit.WithBackoff(wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Jitter: 1}))
	}}
}

func installedCRD(t *testing.T) *apiextensionsv1.CustomResourceDefinition {
	group := testserver.Namespace(t) + ".flakekit.example" // a name that no other test has
	return testserver.Create(t, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: "Widget"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}}}},
		},
	})
}

func TestOLMInstallPlan(t *testing.T) {
	for name, c := range map[string]struct {
		plan           func(client.Client, string) *installPlan
		conflicts      int // 0 is no end
		phase, message string
		categories     []string
	}{
		"naive, one conflict":       {naivePlan, 1, "Failed", "the object has been modified", nil},
		"robust, one conflict":      {robustPlan, 1, "Complete", "^$", []string{"upgraded"}},
		"robust, endless conflicts": {robustPlan, 0, "Failed", `update CustomResourceDefinition widgets\.\S+ failed after 8 attempts: .*has been modified`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			g, injector, k8sClient := setUp(t)
			crd := installedCRD(t)
			conflict := injector.Inject(t, ci.Rule{Fault: ci.Conflict(), Resource: "customresourcedefinitions", Times: c.conflicts})
			plan := c.plan(k8sClient, crd.Name)
			plan.sync(t.Context())
			conflict.Remove()
			plan.sync(t.Context()) // The trouble has passed, but a failed plan stays failed.

			g.Expect(plan.phase).To(Equal(c.phase))
			g.Expect(plan.message).To(MatchRegexp(c.message))
			g.Expect(testserver.Stored(t, crd).Spec.Names.Categories).To(Equal(c.categories))
		})
	}
}
