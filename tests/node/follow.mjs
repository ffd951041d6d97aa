// Follows a stream with the eventsource package, which does all the resuming, and prints what it gets.
import { EventSource } from "eventsource";

const [url, key] = process.argv.slice(2);
const source = new EventSource(url, {
  fetch: (input, init) => fetch(input, { ...init, headers: { ...init.headers, Authorization: `Bearer ${key}` } }),
});
const deadline = setTimeout(() => process.exit(1), 120_000);

source.onopen = () => console.log("open");
source.onmessage = ({ lastEventId, data }) => {
  const event = JSON.parse(data);
  console.log(JSON.stringify({ id: lastEventId, event }));
  if (event.summary === "end") {
    source.close();
    clearTimeout(deadline);
  }
};
