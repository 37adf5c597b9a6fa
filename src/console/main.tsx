import { render } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { createClient } from "../api/client.ts";
import { reasonOf } from "./format.ts";
import { HubContext, useConnection } from "./hub.ts";
import { Shell } from "./shell.tsx";

const SESSION = "partyline.session";
/** The hub may be served under a path of a proxy. */
const url = location.pathname.replace(/\/$/, "");

const codeInLink = () => /^#code=([\w-]+)/.exec(location.hash)?.[1];

function Console() {
  const [session, setSession] = useState(localStorage.getItem(SESSION));
  const [problem, setProblem] = useState<string>();
  const [signingIn, setSigningIn] = useState(codeInLink() !== undefined);

  function keep(secret: string | null, why?: string) {
    if (secret) localStorage.setItem(SESSION, secret);
    else localStorage.removeItem(SESSION);
    setSession(secret);
    setProblem(why);
  }

  useEffect(() => {
    async function followLink() {
      const token = codeInLink();
      if (!token) return;
      location.replace("#/");
      setSigningIn(true);
      await createClient({ url, token })
        .request("POST", "/v1/sessions")
        .then(
          ({ secret }) => keep(secret),
          (error) => setProblem(reasonOf(error)),
        );
      setSigningIn(false);
    }
    void followLink();
    addEventListener("hashchange", followLink);
    // Another tab has signed in or out.
    addEventListener("storage", () => setSession(localStorage.getItem(SESSION)));
  }, []);

  if (signingIn) return null;
  if (!session) return <SignIn problem={problem} />;
  function end(why?: string) {
    if (localStorage.getItem(SESSION) === session) keep(null, why);
  }
  return <SignedIn key={session} token={session} end={end} />;
}

function SignedIn({ token, end }: { token: string; end(why?: string): void }) {
  const client = useMemo(
    () =>
      createClient({
        url,
        token,
        async fetch(address, init) {
          const response = await fetch(address, init);
          if (response.status === 401) end("Your session has ended.");
          return response;
        },
      }),
    [token],
  );
  return (
    <HubContext.Provider value={useConnection(client)}>
      <Shell onSignedOut={end} />
    </HubContext.Provider>
  );
}

function SignIn({ problem }: { problem: string | undefined }) {
  return (
    <main class="sign-in">
      <div class="card padded">
        <img src="icon.svg" alt="" width="44" height="44" />
        <h1>Sign in to Partyline</h1>
        {problem && (
          <p class="notice bad" role="alert">
            {problem}
          </p>
        )}
        <p>Open the link that the hub printed when it started. Each link works once.</p>
        <p>For a new one, run this where the hub runs:</p>
        <pre>partyline console</pre>
      </div>
    </main>
  );
}

render(<Console />, document.body);
