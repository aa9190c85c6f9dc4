"""Runs the real binary in network namespaces, between Linux hosts or scripted peers.

    sudo /usr/bin/python3 -m pytest tests/system

ISTHMUS names the binary and ISTHMUS_CAPTURES the folder of public captures. Without root or a tool a test is skipped,
unless CI is set: then it fails.

Nothing here shares code with the product. No test sleeps: it waits for a condition, and shows that a packet went
nowhere by its drop counter, or by a later packet that overtook it.

    environment  the binary, tools and privileges       wire      frames on a packet socket
    waiting      conditions                             packets   IP, ICMP, ARP and ND
    namespace    namespaces, veths and Linux hosts      roce      framings, the ICRC and group addresses
    gateway      the process and its `show` commands    peers     scripted stations on Ethernet and IPoIB
    lab          owns all of these, and cleans up       site      a gateway between scripted peers
    probes       `isthmus ping` and `explain`           network   two gateways between Linux hosts
"""
