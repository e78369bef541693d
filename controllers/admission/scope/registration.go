package scope

import (
	"crypto/rand"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/elbowroom/elbowroom/internal/install"
	"github.com/elbowroom/elbowroom/internal/lists"
)

func webhookIn(registration *admissionregistrationv1.MutatingWebhookConfiguration, name string) *admissionregistrationv1.MutatingWebhook {
	return lists.Find(lists.Pointers(registration.Webhooks), func(webhook *admissionregistrationv1.MutatingWebhook) bool { return webhook.Name == name })
}

func isOurs(condition admissionregistrationv1.MatchCondition) bool {
	return condition.Name == Condition
}

func conditionOf(webhook *admissionregistrationv1.MutatingWebhook) string {
	return lists.Find(webhook.MatchConditions, isOurs).Expression
}

func setCondition(webhook *admissionregistrationv1.MutatingWebhook, expression string) {
	if at := slices.IndexFunc(webhook.MatchConditions, isOurs); at >= 0 {
		webhook.MatchConditions[at].Expression = expression
	} else {
		webhook.MatchConditions = append(webhook.MatchConditions, admissionregistrationv1.MatchCondition{Name: Condition, Expression: expression})
	}
}

// secretOf gives the secret in a target's path, and adds such a path where there is none. The chart leaves it out, so that it renders the same each time.
func secretOf(target *admissionregistrationv1.WebhookClientConfig) string {
	path := &target.URL
	if target.Service != nil {
		path = &target.Service.Path
	}
	base, secret, _ := strings.Cut(ptr.Deref(*path, ""), install.EvictionPath)
	if secret == "" {
		// The API server takes only lower case in a Service's path.
		secret = strings.ToLower(rand.Text())
		*path = new(strings.TrimSuffix(base, "/") + install.EvictionPath + secret)
	}
	return secret
}
