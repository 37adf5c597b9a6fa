import { useGet } from "../hub.ts";
import { ApprovalCard } from "../parts/approval.tsx";
import { Empty, Loaded, Page } from "../parts/layout.tsx";
import { href } from "../route.ts";

export function ApprovalsPage() {
  const waiting = useGet("/v1/approvals");
  return (
    <Page title="Approvals" about="Tool calls that wait for a decision, the first to expire first.">
      <Loaded of={waiting}>
        {({ approvals }) =>
          approvals.length > 0 ? (
            approvals.map((approval) => (
              <ApprovalCard key={approval.id} approval={approval} linked />
            ))
          ) : (
            <Empty icon="shield" title="Nothing waits for approval">
              Past decisions are in the{" "}
              <a href={href("audit", { action: "approval.decided" })}>audit trail</a>.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
